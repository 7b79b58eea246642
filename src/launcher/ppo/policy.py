"""A model's actor, as rollouts and evaluation use it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher.ppo.distributions import Floats
from launcher.ppo.model import ActorCritic
from launcher.ppo.networks import Network

# Finite, so that a forbidden action adds 0 to the entropy, where minus infinity would add NaN.
_FORBIDDEN = -1e30


class Policy:
    def __init__(self, model: ActorCritic, actor: Network) -> None:
        self.distribution = model.distribution
        self._inputs, self._actor = model.inputs, actor

    def __call__(self, observations: NDArray[Any], allowed: NDArray[np.bool_]) -> Floats:
        """Return the logits or means [n, action_dim]."""
        return masked(self._actor(self._inputs(observations)), allowed)


def masked(outputs: Floats, allowed: NDArray[np.bool_]) -> Floats:
    """`allowed` is [n, n_actions], or [n, 0] in an environment that allows everything."""
    return np.where(allowed, outputs, _FORBIDDEN) if allowed.size else outputs
