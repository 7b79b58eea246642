"""Generalised advantage estimation, over episodes packed end to end."""

import numpy as np
from numpy.typing import NDArray

from launcher.jit import kernel
from launcher.ppo.distributions import Floats


def gae(
    rewards: Floats,
    values: Floats,
    lengths: NDArray[np.int64],
    terminated: NDArray[np.bool_],
    last_values: Floats,
    gamma: float,
    gae_lambda: float,
) -> Floats:
    """Return each step's advantage. `last_values` are those of the states after the episodes."""
    next_values = np.roll(values, -1)
    # A truncated episode would have gone on, so the critic stands in for the rest of it.
    next_values[np.cumsum(lengths) - 1] = np.where(terminated, 0.0, last_values)
    deltas = rewards + gamma * next_values - values
    return discounted_sums(deltas, lengths, gamma * gae_lambda)


def returns_so_far(rewards: Floats, lengths: NDArray[np.int64], gamma: float) -> Floats:
    """Return R_t = gamma R_(t-1) + r_t, whose spread is what rewards are normalised by."""
    return discounted_sums(rewards[::-1].copy(), lengths[::-1].copy(), gamma)[::-1]


@kernel
def discounted_sums(terms: Floats, lengths: NDArray[np.int64], factor: float) -> Floats:
    """Return S_t = terms_t + factor S_(t+1), within each episode."""
    sums = np.empty_like(terms)
    start = 0
    for length in lengths:
        total = 0.0
        for t in range(start + length - 1, start - 1, -1):
            total = terms[t] + factor * total
            sums[t] = total
        start += length
    return sums
