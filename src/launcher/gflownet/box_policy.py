"""torchgfn's policies for Box, mixtures of Beta distributions, with their densities made exact."""

import torch
from gfn.estimators import Estimator
from gfn.gym.helpers.box_cartesian_utils import BoxCartesianPBEstimator, BoxCartesianPFEstimator
from gfn.states import States
from torch.distributions import Distribution

from launcher.envs.continuous import BoxProblem
from launcher.gflownet.networks import Networks

_COMPONENTS = 8
_CONCENTRATIONS = (0.5, 100.0)
_CERTAIN = 50.0  # a logit whose sigmoid rounds to 1


def box_policy(problem: BoxProblem, networks: Networks, is_backward: bool) -> Estimator:
    module = networks.make(1 + 3 * 2 * _COMPONENTS)  # to stop; a weight, alpha and beta for each
    module.input_dim = networks.input_dim  # torchgfn asks, for a preprocessor that ours replaces
    policy = (_Backward if is_backward else _Forward)(
        problem.env, module, _COMPONENTS, *_CONCENTRATIONS
    )
    policy.preprocessor = networks.preprocessor
    return policy


def _broad(module_output: torch.Tensor) -> torch.Tensor:
    """Start the concentrations near 1.5. From torchgfn's 50, a new policy would hardly explore."""
    choices, concentrations = module_output.tensor_split([1 + 2 * _COMPONENTS], dim=-1)
    return torch.cat([choices, concentrations - 4.6], dim=-1)


class _Forward(BoxCartesianPFEstimator):
    def to_probability_distribution(
        self, states: States, module_output: torch.Tensor, longest: bool = False
    ) -> Distribution:
        steps = super().to_probability_distribution(states, _broad(module_output))
        logits = steps.exit_logits_scaled - 2 * _CERTAIN * longest
        # At the boundary torchgfn always exits, but would still score the exit as a choice.
        steps.exit_logits_scaled = logits.masked_fill(steps.at_boundary, _CERTAIN)
        return steps


class _Backward(BoxCartesianPBEstimator):
    def to_probability_distribution(
        self, states: States, module_output: torch.Tensor
    ) -> Distribution:
        steps = super().to_probability_distribution(states, _broad(module_output))
        # torchgfn takes any step back to within delta / 2 of the origin for a jump to the origin,
        # which gives it a probability where it has a density. This is delta's only later use.
        steps.delta = 1e-30
        return steps
