"""Steps for Line, which torchgfn ships without a policy: a mixture of Gaussians."""

import math

import torch
from gfn.estimators import Estimator, PolicyMixin
from gfn.states import States
from torch.distributions import Categorical, Distribution, MixtureSameFamily, Normal

from launcher.envs.continuous import LineProblem

_COMPONENTS = 4


class LinePolicy(PolicyMixin, Estimator):
    """Outputs of zero give a random walk that reaches all the modes, and its exact reversal."""

    expected_output_dim = 3 * _COMPONENTS

    def __init__(self, module: torch.nn.Module, problem: LineProblem, is_backward: bool) -> None:
        super().__init__(module, problem.preprocessor(), is_backward)
        self._origin, self._n_steps = problem.env.init_value, problem.env.n_steps_per_trajectory
        self._unit = problem.reach / math.sqrt(self._n_steps)

    def to_probability_distribution(
        self, states: States, module_output: torch.Tensor, temperature: float = 1.0
    ) -> Distribution:
        position, step = states.tensor.split(1, dim=-1)
        logits, shift, spread = module_output.chunk(3, dim=-1)
        if self.is_backward:
            # On-policy training does not pull a backward policy towards the paths that are taken,
            # and a free one drifts off with log Z. So it stays near a Brownian bridge.
            travelled = position - self._origin
            scale = self._unit * ((step - 1).clamp(min=1) / step).sqrt()
            mean = travelled / step + scale * torch.tanh(shift) / 4
            deviation = scale * (torch.tanh(spread) / 4).exp()
            forced, action = step == 1, travelled
        else:
            mean = self._unit * shift
            deviation = self._unit * (4 * torch.tanh(spread / 4)).exp()
            forced, action = step == self._n_steps, torch.full_like(position, -math.inf)
        mixture = MixtureSameFamily(
            Categorical(logits=logits / temperature, validate_args=False),
            Normal(mean, deviation * math.sqrt(temperature), validate_args=False),
            validate_args=False,
        )
        return _Step(mixture, forced[..., 0], action)


class _Step(Distribution):
    """A free step, unless the action is forced: the exit, or the last step back to the origin."""

    def __init__(self, free: Distribution, forced: torch.Tensor, action: torch.Tensor) -> None:
        super().__init__(free.batch_shape, torch.Size([1]), validate_args=False)
        self._free, self._forced, self._action = free, forced, action

    def sample(self, sample_shape: object = ()) -> torch.Tensor:
        return torch.where(self._forced[..., None], self._action, self._free.sample()[..., None])

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        # The exit is infinite, and would make the gradient NaN even where it is masked out.
        density = self._free.log_prob(value[..., 0].masked_fill(self._forced, 0.0))
        return density.masked_fill(self._forced, 0.0)
