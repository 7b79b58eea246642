"""A policy over graphs: one choice among the edges that may be added, and the exit."""

import torch
from gfn.estimators import Estimator, PolicyMixin
from gfn.states import States
from torch.distributions import Categorical

from launcher.envs.graphs import EdgeProblem
from launcher.gflownet.sampling import behaviour


class EdgePolicy(PolicyMixin, Estimator):
    """torchgfn's graph estimator makes five draws for an action. One can be keyed and summed."""

    def __init__(self, module: torch.nn.Module, problem: EdgeProblem, is_backward: bool) -> None:
        super().__init__(module, problem.preprocessor(), is_backward)
        self._problem = problem

    @property
    def expected_output_dim(self) -> int:
        return self._problem.n_actions - bool(self.is_backward)

    def to_probability_distribution(
        self,
        states: States,
        module_output: torch.Tensor,
        epsilon: float = 0.0,
        temperature: float = 1.0,
    ) -> Categorical:
        allowed = self._problem.allowed(states, self.is_backward)
        if epsilon:
            logits = behaviour(module_output, allowed, epsilon, temperature, False).log()
        else:
            logits = (module_output / temperature).masked_fill(~allowed, -torch.inf)
        return _EdgeChoice(self._problem, logits.to(module_output))


class _EdgeChoice(Categorical):
    """Speaks in the tensors of torchgfn's graph actions."""

    def __init__(self, problem: EdgeProblem, logits: torch.Tensor) -> None:
        super().__init__(logits=logits, validate_args=False)
        self._problem = problem

    def sample(self, sample_shape: object = ()) -> torch.Tensor:
        return self._problem.actions(super().sample()).tensor

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return super().log_prob(self._problem.choices(self._problem.env.Actions(value)))
