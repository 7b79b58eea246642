"""What PPO learns: an actor, a critic, and the statistics that their inputs are scaled by."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from gfn.utils.modules import MLP
from numpy.typing import NDArray
from torch import nn

from launcher.config.ppo import PPOConfig
from launcher.envs.torch_globals import seeded
from launcher.ppo.distributions import Categorical, Distribution, Gaussian
from launcher.ppo.moments import Moments


class Shape(NamedTuple):
    """What a model must know of its environment."""

    observation_dim: int
    action_dim: int  # the number of actions, or the size of a continuous one
    is_discrete: bool
    network: Callable[[int], nn.Module]  # makes a new module with this many outputs


class ActorCritic(nn.Module):
    def __init__(self, config: PPOConfig, shape: Shape, key: int, device: torch.device) -> None:
        super().__init__()
        with seeded(key):
            # Small last weights make the first policy almost the same in every state.
            self.actor = _initialised(shape.network(shape.action_dim), last_gain=0.01)
            self.critic = _initialised(shape.network(1), last_gain=1.0)
        self.distribution: Distribution = (
            Categorical() if shape.is_discrete else Gaussian(shape.action_dim, config.init_log_std)
        )
        self.to(device)
        dim = shape.observation_dim
        self.observations = Moments(dim) if config.normalize_observations else None
        self.returns = Moments(1) if config.normalize_rewards else None

    def inputs(self, observations: NDArray[Any]) -> NDArray[Any]:
        """Return flat observations [n, dim] as the actor and the critic read them."""
        moments = self.observations
        return observations if moments is None else moments.standardise(observations)


@torch.no_grad()
def _initialised(module: nn.Module, last_gain: float) -> nn.Module:
    """Give an MLP orthogonal weights. Any other module keeps those that it chose."""
    if type(module) is MLP:
        layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
        for layer in layers:
            # In float64, so that rounding in the factorisation does not set two ranks apart.
            weight = torch.empty_like(layer.weight, dtype=torch.float64)
            gain = last_gain if layer is layers[-1] else math.sqrt(2)
            layer.weight.copy_(nn.init.orthogonal_(weight, gain))
            layer.bias.zero_()
    return module
