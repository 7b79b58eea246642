"""A built-in space, scored by its own reward or by the user's."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gfn.env import Env
from numpy.typing import NDArray

from launcher.config.options import Target
from launcher.config.rewards import RewardOptions
from launcher.envs.problem import Finals, Problem
from launcher.envs.user_reward import UserReward


class ScoredProblem(Problem, ABC):
    def __init__(self, env: Env, description: str) -> None:
        super().__init__(env, description)
        self._user_reward: UserReward | None = None
        self.lend_reward()

    def score_by(self, reward: Target | None, options: RewardOptions, mode: float | None) -> None:
        """Choose the reward. `mode` is the threshold that goes with the space's own."""
        self.mode_threshold = options.mode_threshold or (None if reward else mode)
        if reward:
            self._user_reward = UserReward(reward, options.reward_cache)
            self.description += f", {reward.path} reward"

    def log_rewards(self, finals: Finals) -> NDArray[np.float64]:
        if self._user_reward:
            return self._user_reward(self.objects(finals))
        return np.asarray(self._own_log_rewards(finals), dtype=np.float64)

    @abstractmethod
    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]: ...
