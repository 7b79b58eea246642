"""Assembles torchgfn's estimators into the torchgfn `GFlowNet` that a config asks for."""

from typing import Any

import torch
from gfn import gflownet as losses
from gfn.estimators import DiscretePolicyEstimator, Estimator, ScalarEstimator
from gfn.gflownet import GFlowNet

from launcher.config.gflownet import (
    CustomLossConfig,
    FlowMatchingConfig,
    LossConfig,
    PolicyConfig,
    SubTBConfig,
)
from launcher.envs.problem import Problem
from launcher.errors import ConfigError
from launcher.gflownet.networks import Networks
from launcher.plugins import instantiate, locate, parameter_names


class Estimators:
    """Makes the estimators for a discrete environment. `forward` is called first."""

    def __init__(self, config: PolicyConfig, problem: Problem) -> None:
        self._config, self._problem = config, problem
        self._networks = Networks(config, problem)
        self._n_actions = problem.env.n_actions

    def forward(self) -> Estimator:
        module = self._networks.make(self._n_actions)
        return DiscretePolicyEstimator(module, self._n_actions, self._networks.preprocessor)

    def backward(self) -> Estimator | None:
        if self._problem.is_tree:
            return None
        preprocessor = self._networks.preprocessor
        if self._config.backward == "uniform":
            return DiscretePolicyEstimator.uniform(self._n_actions, preprocessor)
        module = self._networks.make(self._n_actions - 1)
        return DiscretePolicyEstimator(module, self._n_actions, preprocessor, is_backward=True)

    def flow(self) -> Estimator:
        return ScalarEstimator(self._networks.make(1), self._networks.preprocessor)

    def log_z(self, initial: float) -> Any:
        return torch.nn.Parameter(torch.tensor(initial))


def build_model(loss: LossConfig, policy: PolicyConfig, problem: Problem, key: int) -> GFlowNet:
    """Weights depend on `key` alone. They are drawn on the CPU, so every device gets the same."""
    _check_suits(loss, problem)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(key)
        model = _assemble(loss, Estimators(policy, problem), problem)
    return model.to(problem.env.device)


def forward_policy(model: GFlowNet) -> Estimator:
    """Flow matching has no policy of its own: its edge flows serve as the logits."""
    return model.logF if isinstance(model, losses.FMGFlowNet) else model.pf


def _assemble(loss: LossConfig, estimators: Estimators, problem: Problem) -> GFlowNet:
    pf = estimators.forward()
    if isinstance(loss, FlowMatchingConfig):
        return losses.FMGFlowNet(pf, alpha=loss.alpha)
    pb = estimators.backward()
    policies = {"pf": pf, "pb": pb, "constant_pb": pb is None}
    if isinstance(loss, CustomLossConfig):
        flow = {}
        if "logF" in parameter_names(locate(loss.target, "algorithm")):
            flow["logF"] = estimators.flow()
        return instantiate(
            loss.target, "algorithm", **policies, **flow, init_logZ=loss.init_log_z, env=problem.env
        )
    if isinstance(loss, SubTBConfig):
        weights = {"weighting": loss.weighting, "lamda": loss.lamda}
        return losses.SubTBGFlowNet(**policies, logF=estimators.flow(), **weights)
    if loss.name == "db":
        return losses.DBGFlowNet(**policies, logF=estimators.flow())
    if loss.name == "modified_db":
        return losses.ModifiedDBGFlowNet(**policies)
    if loss.name == "log_variance":
        return losses.LogPartitionVarianceGFlowNet(**policies)
    model = losses.TBGFlowNet(**policies)
    # The constructor's `logZ or ...` would discard a parameter whose value is 0.
    del model.logZ
    model.logZ = estimators.log_z(loss.init_log_z)
    return model


def _check_suits(loss: LossConfig, problem: Problem) -> None:
    if loss.name == "modified_db" and not problem.stops_anywhere:
        raise ConfigError(
            f"algorithm: modified_db needs every state to be able to stop, which is not so in "
            f"this environment ({problem.description}). Use algorithm=db."
        )
    if loss.name == "fm" and not problem.env.is_discrete:
        raise ConfigError(
            f"algorithm: fm sums over each state's parents, which needs a discrete environment, "
            f"not {problem.description}. Use algorithm=tb."
        )
    if getattr(loss, "weighting", None) == "geometric" and problem.max_steps is None:
        raise ConfigError(
            "algorithm.weighting: geometric needs a bound on the length of a trajectory. Give the "
            "environment a `max_steps` attribute, or use geometric_within."
        )
