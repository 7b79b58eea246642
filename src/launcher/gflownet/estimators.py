"""Makes the estimators that suit a problem. Each kind of space has its own policy heads."""

from typing import Any

import torch
from gfn.estimators import (
    ConditionalLogZEstimator,
    DiscretePolicyEstimator,
    Estimator,
    ScalarEstimator,
)
from gfn.states import States
from gfn.utils.modules import MLP, UniformModule

from launcher.config.gflownet import CustomPolicyConfig, PolicyConfig
from launcher.envs.continuous import BoxProblem, LineProblem
from launcher.envs.graphs import EdgeProblem
from launcher.envs.problem import Problem
from launcher.errors import ConfigError
from launcher.gflownet.box_policy import box_policy
from launcher.gflownet.edge_policy import EdgePolicy
from launcher.gflownet.line_policy import LinePolicy
from launcher.gflownet.networks import Networks
from launcher.plugins import instantiate, locate, parameter_names


class Estimators:
    """Makes the estimators of one model. `forward` is called first."""

    def __init__(self, config: PolicyConfig, problem: Problem) -> None:
        self._config, self._problem = config, problem
        self._networks = Networks(config, problem)

    def forward(self) -> Estimator:
        return self._policy(is_backward=False)

    def backward(self) -> Estimator | None:
        return None if self._problem.is_tree else self._policy(is_backward=True)

    def flow(self) -> Estimator:
        kind = _ConditionalFlow if self._problem.env.is_conditional else ScalarEstimator
        return kind(self._networks.make(1), self._networks.preprocessor)

    def log_z(self, initial: float) -> Any:
        if not self._problem.env.is_conditional:
            return torch.nn.Parameter(torch.tensor(initial))
        # Small and bounded, because it learns at the high rate that suits a single number.
        network = MLP(self._networks.condition_dim, 1, 16, 1, activation_fn="tanh")
        torch.nn.init.constant_(network.last_layer.bias, initial)
        return ConditionalLogZEstimator(network)

    def _policy(self, is_backward: bool) -> Estimator:
        problem, networks = self._problem, self._networks
        uniform = is_backward and self._config.backward == "uniform"
        if uniform and not problem.n_actions:
            raise ConfigError(
                f"policy.backward: uniform needs a finite set of parents, and this space is "
                f"continuous ({problem.description}). Use tied or learned."
            )
        if not uniform and (own := self._users_estimator(is_backward)):
            return own
        if problem.n_actions:
            width = problem.n_actions - is_backward
            module = UniformModule(width) if uniform else networks.make(width)
            if isinstance(problem, EdgeProblem):
                return EdgePolicy(module, problem, is_backward)
            kind = _ConditionalPolicy if problem.env.is_conditional else DiscretePolicyEstimator
            return kind(module, problem.n_actions, networks.preprocessor, is_backward)
        if isinstance(problem, BoxProblem):
            return box_policy(problem, networks, is_backward)
        if isinstance(problem, LineProblem):
            return LinePolicy(networks.make(LinePolicy.expected_output_dim), problem, is_backward)
        raise ConfigError(
            f"policy: {problem.description} is continuous, so only you know the distribution of "
            "its actions. Name a torchgfn Estimator that takes `is_backward` as policy._target_."
        )

    def _users_estimator(self, is_backward: bool) -> Estimator | None:
        config, networks = self._config, self._networks
        if not (isinstance(config, CustomPolicyConfig) and networks.target_is_estimator):
            return None
        if is_backward and "is_backward" not in parameter_names(locate(config.target, "policy")):
            raise ConfigError(
                f"policy: {config.target.path} is an Estimator, so it serves as the backward "
                "policy too. Give it an `is_backward` argument."
            )
        return instantiate(
            config.target,
            "policy",
            env=self._problem.env,
            preprocessor=networks.preprocessor,
            input_dim=networks.input_dim,
            is_backward=is_backward,
        )


class _Conditioned:
    """Appends the condition to a network's input, so that any network can read it."""

    module: torch.nn.Module
    preprocessor: Any

    def forward(self, states: States, conditions: torch.Tensor | None = None) -> torch.Tensor:
        conditions = states.conditions if conditions is None else conditions
        return self.module(torch.cat([self.preprocessor(states), conditions], dim=-1))


class _ConditionalPolicy(_Conditioned, DiscretePolicyEstimator):
    pass


class _ConditionalFlow(_Conditioned, ScalarEstimator):
    pass
