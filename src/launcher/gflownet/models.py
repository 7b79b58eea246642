"""Assembles torchgfn's estimators into the torchgfn `GFlowNet` that a config asks for."""

from gfn import gflownet as losses
from gfn.estimators import Estimator
from gfn.gflownet import GFlowNet

from launcher.config.gflownet import (
    CustomLossConfig,
    FlowMatchingConfig,
    LossConfig,
    PolicyConfig,
    SubTBConfig,
)
from launcher.envs.problem import Problem
from launcher.envs.torch_globals import seeded
from launcher.errors import ConfigError
from launcher.gflownet.estimators import Estimators
from launcher.plugins import instantiate, locate, parameter_names

_MEAN_OVER = {
    losses.TBGFlowNet.loss: "trajectories",
    losses.DBGFlowNet.loss: "transitions",
    losses.ModifiedDBGFlowNet.loss: "non_exit_transitions",
}


def build_model(loss: LossConfig, policy: PolicyConfig, problem: Problem, key: int) -> GFlowNet:
    """Weights depend on `key` alone. They are drawn on the CPU, so every device gets the same."""
    _check_suits(loss, problem)
    with seeded(key):
        model = _assemble(loss, Estimators(policy, problem), problem)
    return model.to(problem.env.device)


def forward_policy(model: GFlowNet) -> Estimator:
    """Flow matching has no policy of its own: its edge flows serve as the logits."""
    return model.logF if isinstance(model, losses.FMGFlowNet) else model.pf


def _assemble(loss: LossConfig, estimators: Estimators, problem: Problem) -> GFlowNet:
    pf = estimators.forward()
    if isinstance(loss, FlowMatchingConfig):
        return losses.FMGFlowNet(pf, alpha=loss.alpha)
    if isinstance(loss, CustomLossConfig):
        return _users_model(loss, pf, estimators, problem)
    pb = estimators.backward()
    policies = {"pf": pf, "pb": pb, "constant_pb": pb is None}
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


def _users_model(
    loss: CustomLossConfig, pf: Estimator, estimators: Estimators, problem: Problem
) -> GFlowNet:
    path, wanted = loss.target.path, parameter_names(locate(loss.target, "algorithm"))
    if "pf" not in wanted:
        raise ConfigError(
            f"algorithm: {path} has no `pf` argument, to receive the forward policy by. Derive it "
            "from one of torchgfn's losses that has, such as TBGFlowNet or DBGFlowNet."
        )
    pb = estimators.backward()
    offered = {"pf": pf, "pb": pb, "constant_pb": pb is None, "init_logZ": loss.init_log_z}
    if "logF" in wanted:
        offered["logF"] = estimators.flow()
    if "logZ" in wanted and (problem.env.is_conditional or "init_logZ" not in wanted):
        offered["logZ"] = estimators.log_z(loss.init_log_z)
    model = instantiate(loss.target, "algorithm", **offered, env=problem.env)
    if not isinstance(model, GFlowNet):
        raise ConfigError(
            f"algorithm: {path} gave a {type(model).__name__}, which is not a torchgfn GFlowNet. "
            "Derive it from one, such as gfn.gflownet.TBGFlowNet."
        )
    # The wrong count would train, but on a gradient that changes with the number of ranks.
    if (count := _MEAN_OVER.get(type(model).loss, loss.mean_over)) != loss.mean_over:
        raise ConfigError(
            f"algorithm.mean_over: the loss of {path} is a mean over {count}, not "
            f"{loss.mean_over}. Set algorithm.mean_over={count}."
        )
    return model


def _check_suits(loss: LossConfig, problem: Problem) -> None:
    if loss.name == "modified_db" and not problem.stops_anywhere:
        raise ConfigError(
            f"algorithm: modified_db needs every state to be able to stop, which is not so in "
            f"this environment ({problem.description}). Use algorithm=db."
        )
    if loss.name == "fm" and not problem.env.is_discrete:
        raise ConfigError(
            f"algorithm: fm sums over each state's parents, which torchgfn can do only for a "
            f"DiscreteEnv, not here ({problem.description}). Use algorithm=tb."
        )
    if loss.name == "log_variance" and problem.env.is_conditional:
        raise ConfigError(
            f"algorithm: log_variance fits one log Z to a batch, but here each trajectory has its "
            f"own condition, and so its own log Z ({problem.description}). Use algorithm=tb."
        )
    if getattr(loss, "weighting", None) == "geometric" and problem.max_steps is None:
        raise ConfigError(
            "algorithm.weighting: geometric needs a bound on the length of a trajectory. Give the "
            "environment a `max_steps` attribute, or use geometric_within."
        )
