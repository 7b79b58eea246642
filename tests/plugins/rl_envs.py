"""Gymnasium environments, wrappers and a network, as a user would write them."""

import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from torch import nn


class Corridor(gym.Env):
    """Actions -1 and 0 stay, and 1 moves on. Each step pays 1, and the far end terminates."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, length=3):
        self.length = length
        self.observation_space = spaces.Dict(
            place=spaces.Discrete(length + 1), time=spaces.Box(0, np.inf, (1,))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.place < self.length, "stepped after the end"
        self.place += action == 1
        self.time += 1
        return self._observe(), 1.0, self.place == self.length, False, {}

    def _observe(self):
        return {"place": self.place, "time": np.array([self.time], np.float32)}


class Drift(gym.Env):
    """Pushes a noisy point around, far from the origin. Straying terminates an episode."""

    action_space = spaces.Box(-0.5, 0.5, (1, 2))
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point = self.np_random.normal(0, 0.3, 2)
        return self.point + 100, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.point = self.point + action[0] + self.np_random.normal(0, 0.1, 2)
        distance = float(np.linalg.norm(self.point))
        return self.point + 100, 2 - distance, distance > 1.3, False, {}


def corridor(length=3):
    return gym.wrappers.TimeLimit(Corridor(length), 5)


def with_spaces(actions="discrete", observations="discrete"):
    kinds = {
        "discrete": spaces.Discrete(2),
        "multi": spaces.MultiDiscrete([2, 2]),
        "integers": spaces.Box(0, 3, (2,), np.int64),
        "sequence": spaces.Sequence(spaces.Discrete(2)),
    }
    env = Corridor()
    env.action_space, env.observation_space = kinds[actions], kinds[observations]
    return env


class Scaled(gym.RewardWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = float(by)

    def reward(self, reward):
        return reward * self.by


class Broken(gym.Wrapper):
    def step(self, action):
        raise RuntimeError("the simulator is down")


class Mortal(gym.Wrapper):
    """Kills its process at its `life`-th reset, if the file `cue` exists, and removes that file."""

    def __init__(self, env, cue, life):
        super().__init__(env)
        self.cue, self.life = Path(cue), life

    def reset(self, **options):
        self.life -= 1
        if self.life == 0 and self.cue.exists():
            self.cue.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().reset(**options)


class Network(nn.Sequential):
    def __init__(self, input_dim, output_dim, width=8):
        super().__init__(nn.Linear(input_dim, width), nn.GELU(), nn.Linear(width, output_dim))


gym.register("Corridor-v0", Corridor, max_episode_steps=6)
gym.register("Absent-v0", "a_simulator_that_is_not_installed:Env", max_episode_steps=6)
