"""Copies of a Gymnasium environment that each play one episode, side by side.

Gymnasium's vector environments reset a finished copy by themselves, in a way that differs between
versions. Here nothing does: the step that ends an episode returns its true last observation.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike, NDArray

from launcher.config.ppo import GymnasiumConfig
from launcher.envs.gym import Env, check_env, episode_cap, make_env, name_of


class GymPool:
    """Observations come as flat rows. Actions are numbers from 0, or flat rows of any size."""

    def __init__(self, config: GymnasiumConfig, dtype: DTypeLike) -> None:
        self._config, self._dtype = config, dtype
        self.name = name_of(config)
        self.env = make_env(config)
        self._copies = [self.env]
        weakref.finalize(self, _close, self._copies)
        check_env(self.env, self.name)
        self.max_steps = episode_cap(self.env, config)
        self._observations: Any = self.env.observation_space
        self._actions: Any = self.env.action_space
        self._is_array = isinstance(self._observations, spaces.Box)
        self.is_discrete = isinstance(self._actions, spaces.Discrete)
        self.observation_dim = spaces.flatdim(self._observations)
        self.action_dim = spaces.flatdim(self._actions)

    def reset(self, seeds: Sequence[int]) -> NDArray[Any]:
        """Start an episode in each of the first `len(seeds)` copies."""
        self._copies += [make_env(self._config) for _ in range(len(self._copies), len(seeds))]
        return self._rows([self._copies[row].reset(seed=seed)[0] for row, seed in enumerate(seeds)])

    def step(
        self, rows: NDArray[np.int64], actions: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """Step these copies, and return observations, rewards, terminations and truncations."""
        copies, space = self._copies, self._actions
        if self.is_discrete:
            native = (actions + space.start).tolist()
        else:
            native = actions.reshape(-1, *space.shape).astype(space.dtype)
            native = np.minimum(np.maximum(native, space.low), space.high)
        steps = [copies[row].step(a) for row, a in zip(rows.tolist(), native, strict=True)]
        observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        return (
            self._rows(observations),
            np.array(rewards, np.float64).reshape(len(rows)),
            np.array(terminated, np.bool_).reshape(len(rows)),
            np.array(truncated, np.bool_).reshape(len(rows)),
        )

    def _rows(self, observations: Sequence[Any]) -> NDArray[Any]:
        if not self._is_array:
            observations = [spaces.flatten(self._observations, each) for each in observations]
        return np.array(observations, self._dtype).reshape(len(observations), self.observation_dim)


def _close(copies: list[Env]) -> None:
    for env in copies:
        env.close()
