"""Plays whole episodes, each reset and sampled from its global index alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from launcher import rng
from launcher.ppo.distributions import Floats
from launcher.ppo.policy import Policy
from launcher.trajectories import join_columns

_NOISE_BLOCK = 64  # steps whose random numbers are drawn in one call
_USES = (rng.Stream.ACTIONS, rng.Stream.EVALUATION, rng.Stream.SAMPLING)


class Draw(NamedTuple):
    """How episodes are drawn: for training (`ACTIONS`), `EVALUATION` or `SAMPLING`."""

    seed: int
    stream: rng.Stream
    temperature: float = 1.0  # 0 is the deterministic policy

    def reset_seeds(self, indices: range) -> list[int]:
        """Each use has its own remainder modulo 4, so training never meets evaluation's resets.

        The seeds stay below 2^32, beyond which many simulators refuse them.
        """
        first, use = rng.key(self.seed, rng.Stream.RESETS), _USES.index(self.stream)
        return [(first + index) % 2**30 * 4 + use for index in indices]


class Seen(NamedTuple):
    observations: NDArray[Any]  # [n, observation_dim]
    allowed: NDArray[np.bool_]  # [n, n_actions], or [n, 0]


class Simulator(Protocol):
    """Episodes that run side by side. `rows` are the places in `seeds` of those still running."""

    def reset(self, seeds: Sequence[int]) -> Seen: ...

    def step(
        self, rows: NDArray[np.int64], actions: NDArray[Any]
    ) -> tuple[Seen, Floats, NDArray[np.bool_], NDArray[np.bool_]]:
        """Return what follows, the rewards, the terminations and the truncations."""


class Episodes(NamedTuple):
    """Whole episodes in the order of their indices, their steps packed end to end."""

    lengths: NDArray[np.int64]  # [n]
    terminated: NDArray[np.bool_]  # [n] the others were truncated
    last_observations: NDArray[Any]  # [n, observation_dim] after the last step
    observations: NDArray[Any]  # [steps, observation_dim] before each step
    allowed: NDArray[np.bool_]  # [steps, n_actions], or [steps, 0]
    actions: NDArray[Any]  # [steps] or [steps, action_dim]
    log_probs: Floats  # [steps]
    rewards: Floats  # [steps]

    @property
    def ends(self) -> NDArray[np.int64]:
        """The place of each episode's last step."""
        return np.cumsum(self.lengths) - 1

    def totals(self, per_step: Floats) -> Floats:
        return np.add.reduceat(per_step, np.cumsum(self.lengths) - self.lengths)

    @property
    def returns(self) -> Floats:
        return self.totals(self.rewards)

    @classmethod
    def join(cls, parts: Sequence["Episodes"]) -> "Episodes":
        return cls(*join_columns(parts))


def roll_out(
    simulator: Simulator, policy: Policy, indices: range, draw: Draw, max_steps: int | None = None
) -> Episodes:
    distribution, key = policy.distribution, rng.key(draw.seed, draw.stream)
    numbers = np.arange(indices.start, indices.stop)
    rows = np.arange(len(indices))
    seen = simulator.reset(draw.reset_seeds(indices))
    ended_by_itself = np.zeros(len(rows), np.bool_)
    last_observations = np.empty_like(seen.observations)
    steps: list[tuple[NDArray[Any], ...]] = []

    while len(rows):
        time = len(steps)
        if time % _NOISE_BLOCK == 0:
            noise = distribution.noise(key, numbers, np.arange(time, time + _NOISE_BLOCK))
        outputs = policy(*seen)
        actions = distribution.sample(outputs, noise[rows, time % _NOISE_BLOCK], draw.temperature)
        following, rewards, terminated, truncated = simulator.step(rows, actions)
        steps.append((rows, *seen, outputs, actions, rewards))
        seen = following
        done = terminated | truncated | (len(steps) == max_steps)
        if done.any():
            ended_by_itself[rows[done]] = terminated[done]
            last_observations[rows[done]] = seen.observations[done]
            rows, seen = rows[~done], Seen(seen.observations[~done], seen.allowed[~done])

    owners, *columns = join_columns(steps)
    by_episode = np.argsort(owners, kind="stable")
    observations, allowed, outputs, actions, rewards = (column[by_episode] for column in columns)
    log_probs = np.zeros(len(owners))
    if draw.temperature:
        log_probs = distribution.likelihood(outputs, actions, draw.temperature).log_probs
    return Episodes(
        np.bincount(owners),
        ended_by_itself,
        last_observations,
        observations,
        allowed,
        actions,
        log_probs,
        rewards,
    )
