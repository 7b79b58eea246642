"""Gaussian steps for Line, which torchgfn ships without a policy."""

import math

import torch
from gfn.estimators import Estimator, PolicyMixin
from gfn.states import States
from torch.distributions import Normal

from launcher.envs.continuous import LineProblem


class LinePolicy(PolicyMixin, Estimator):
    """The module gives a step's mean and the log of its deviation, in units of a usual step."""

    def __init__(self, module: torch.nn.Module, problem: LineProblem, is_backward: bool) -> None:
        super().__init__(module, problem.preprocessor(), is_backward)
        self._origin, self._n_steps = problem.env.init_value, problem.env.n_steps_per_trajectory
        # A new policy is then a random walk that spreads over all the modes.
        self._unit = problem.reach / math.sqrt(self._n_steps)

    @property
    def expected_output_dim(self) -> int:
        return 2

    def to_probability_distribution(
        self, states: States, module_output: torch.Tensor, temperature: float = 1.0
    ) -> Normal:
        position, step = states.tensor.split(1, dim=-1)
        shift, spread = module_output.split(1, dim=-1)
        mean = self._unit * shift
        deviation = self._unit * (4 * torch.tanh(spread / 4)).exp() * math.sqrt(temperature)
        if self.is_backward:
            travelled = position - self._origin
            return _Step(mean + travelled / step, deviation, step == 1, travelled)
        return _Step(mean, deviation, step == self._n_steps, torch.full_like(mean, -math.inf))


class _Step(Normal):
    """Gaussian, unless the action is forced: the exit, or the last step back to the origin."""

    def __init__(
        self, mean: torch.Tensor, deviation: torch.Tensor, forced: torch.Tensor, to: torch.Tensor
    ) -> None:
        super().__init__(mean, deviation, validate_args=False)
        self._forced, self._to = forced, to

    def sample(self, sample_shape: object = ()) -> torch.Tensor:
        return torch.where(self._forced, self._to, self.rsample().detach())

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        # The exit is infinite, and would make the gradient NaN even where it is masked out.
        density = super().log_prob(value.masked_fill(self._forced, 0.0))
        return density.masked_fill(self._forced, 0.0)[..., 0]
