"""torchgfn's HyperGrid, with rewards that are right at every height."""

from typing import Any

import numpy as np
import torch
from gfn.gym.hypergrid import HyperGrid
from numpy.typing import NDArray

from launcher.config.env import HyperGridConfig
from launcher.config.options import Target
from launcher.envs.lattice import Lattice, Move
from launcher.envs.problem import Finals, Problem
from launcher.envs.torch_globals import default_dtype
from launcher.envs.user_reward import UserReward, checked_log_rewards
from launcher.errors import ConfigError, suggest

# torchgfn ignores an argument that it does not know, so the ones that each reward reads are here.
_REWARD_ARGUMENTS = {
    "cosine": {"mode_gamma"},
    "bitwise_xor": {"tier_weights", "dims_constrained", "bits_per_tier"},
    "multiplicative_coprime": {
        "tier_weights",
        "primes",
        "exponent_caps",
        "active_dims",
        "coprime_pairs",
        "target_lcms",
    },
    "conditional_multiscale": {
        "tier_weights",
        "base",
        "filter_width",
        "seed",
        "cross_dim_mods",
        "active_dims",
    },
}
_LARGEST_TABLE = 2**20  # up to this many states, each reward is computed once and looked up
_CHUNK = 2**13  # the sparse reward compares every point with every mode at once
_LARGEST_SPARSE_NDIM = 9  # torchgfn lists its modes by going through ndim! permutations


class GridProblem(Problem):
    stops_anywhere = True

    def __init__(self, config: HyperGridConfig, device: torch.device) -> None:
        ndim, height, reward = config.ndim, config.height, config.reward
        self._user_reward = None
        if isinstance(reward, Target):
            self._user_reward = UserReward(reward, config.reward_cache)
        name = reward.path if isinstance(reward, Target) else reward
        super().__init__(_grid(config, device), f"hypergrid {height}^{ndim}, {name} reward")
        self.lend_reward()
        self.use_lattice(Lattice(Move.INCREMENT, ndim, height, (True,) * (ndim * (height - 1) + 1)))
        self.grid_shape = (height,) * ndim
        self.mode_threshold = config.mode_threshold
        self._table = None
        if self._user_reward is None:
            self.mode_threshold = config.mode_threshold or self.env._mode_reward_threshold()
            if height**ndim <= _LARGEST_TABLE:
                points = np.indices(self.grid_shape, dtype=np.int32).reshape(ndim, -1).T
                self._strides = height ** np.arange(ndim)[::-1]
                self._table = self._compute(points)

    def log_rewards(self, finals: Finals) -> NDArray[np.float64]:
        if self._user_reward:
            return self._user_reward(self.objects(finals))
        return self._compute(finals) if self._table is None else self._table[finals @ self._strides]

    def _compute(self, points: Finals) -> NDArray[np.float64]:
        log_rewards = np.empty(len(points))
        # In float32, points on the edge of a band fall inside it at heights 11, 21, 31, ...
        with default_dtype(torch.float64):
            for start in range(0, len(points), _CHUNK):
                chunk = torch.from_numpy(points[start : start + _CHUNK].astype(np.int64))
                log_rewards[start : start + _CHUNK] = self.env.reward_fn(chunk).log()
        return checked_log_rewards(log_rewards, points, f"env.reward: {self.description}")


def _grid(config: HyperGridConfig, device: torch.device) -> HyperGrid:
    reward = "original" if isinstance(config.reward, Target) else config.reward
    arguments = _reward_arguments(config, reward)
    try:
        return HyperGrid(
            config.ndim, config.height, reward, arguments, device, validate_modes=False
        )
    except (AssertionError, TypeError, ValueError) as error:
        raise ConfigError(
            f"env.reward: {reward} does not accept height {config.height} with "
            f"env.reward_args={config.reward_args}. {error}"
        ) from None


def _reward_arguments(config: HyperGridConfig, reward: str) -> dict[str, Any]:
    known = _REWARD_ARGUMENTS.get(reward, set())
    for name in config.reward_args.keys() - known:
        hint = suggest(name, known) if known else "It takes none."
        raise ConfigError(f"env.reward_args.{name}: the reward has no such argument. {hint}")
    if config.R0 == 0 and reward != "sparse" and not isinstance(config.reward, Target):
        raise ConfigError(
            "env.R0: 0 leaves most of the grid with a reward of zero, which has no logarithm. "
            "Use a small value, such as 1e-5."
        )
    if reward == "sparse" and config.ndim > _LARGEST_SPARSE_NDIM:
        raise ConfigError(
            f"env.ndim: the sparse reward works up to {_LARGEST_SPARSE_NDIM} dimensions, "
            f"not {config.ndim}. Use another env.reward."
        )
    return {"R0": config.R0, "R1": config.R1, "R2": config.R2, **config.reward_args}
