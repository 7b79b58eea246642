"""PPO in a Gymnasium environment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from launcher import rng
from launcher.batching.plan import pieces
from launcher.config.gflownet import CustomPolicyConfig, MLPConfig
from launcher.config.ppo import GymnasiumConfig
from launcher.config.schema import Config
from launcher.envs.gym_pool import GymPool
from launcher.errors import LauncherError
from launcher.ppo.distributions import Floats
from launcher.ppo.model import Shape
from launcher.ppo.policy import Policy
from launcher.ppo.rollout import Draw, Episodes, Seen, roll_out
from launcher.training.modules import build_module

if TYPE_CHECKING:
    import polars as pl

_MOST_COPIES = 256  # more would cost memory, and save no time: they step one after another
_SHARD_NUMBERS = 2**24  # observed numbers in a Parquet file, if every episode runs to the cap
_LARGEST_SHARD = 1024


class GymWorld:
    fingerprint = ""
    warnings: tuple[str, ...] = ()

    def __init__(self, config: Config, env: GymnasiumConfig) -> None:
        self._config = config
        dtype = np.float64 if config.hardware.precision == "fp64" else np.float32
        self._pool = pool = GymPool(env, dtype)
        self.env = pool.env
        self.max_steps: int | None = pool.max_steps
        self.shape = Shape(pool.observation_dim, pool.action_dim, pool.is_discrete, self._network)
        actions = f"{pool.action_dim} {'discrete' if pool.is_discrete else 'continuous'}"
        self.description = (
            f"{pool.name} (observations: {pool.observation_dim:,}, actions: {actions}, "
            f"steps: at most {pool.max_steps:,})"
        )
        episodes = _SHARD_NUMBERS // (pool.max_steps * pool.observation_dim)
        self.shard_size = max(1, min(episodes, _LARGEST_SHARD))

    def reset(self, seeds: Sequence[int]) -> Seen:
        return _unmasked(self._pool.reset(seeds))

    def step(
        self, rows: NDArray[np.int64], actions: NDArray[Any]
    ) -> tuple[Seen, Floats, NDArray[np.bool_], NDArray[np.bool_]]:
        observations, rewards, terminated, truncated = self._pool.step(rows, actions)
        return _unmasked(observations), rewards, terminated, truncated

    def play(self, policy: Policy, indices: range, draw: Draw, size: int | None) -> Episodes:
        parts = pieces(indices, size, _MOST_COPIES)
        episodes = Episodes.join([roll_out(self, policy, p, draw, self.max_steps) for p in parts])
        self._require_finite(episodes, draw.reset_seeds(indices))
        return episodes

    def evaluate(self, policy: Policy, size: int | None) -> dict[str, float]:
        episodes = self._test(policy, size)
        return {
            "eval/return": float(episodes.returns.mean()),
            "eval/return_std": float(episodes.returns.std()),
            "eval/mean_length": float(episodes.lengths.mean()),
        }

    def snapshot(self, policy: Policy, size: int | None) -> dict[str, Any]:
        returns = self._test(policy, size).returns
        return {"distribution": None, "rewards": returns.tolist(), "best": []}

    def frame(self, policy: Policy, indices: range, draw: Draw, size: int | None) -> "pl.DataFrame":
        from launcher.ppo.columns import episode_frame

        return episode_frame(self.play(policy, indices, draw, size), indices, draw)

    def _test(self, policy: Policy, size: int | None) -> Episodes:
        # The same resets every time, so that successive scores differ by the model alone.
        draw = Draw(self._config.seed, rng.Stream.EVALUATION, temperature=0.0)
        return self.play(policy, range(self._config.eval.n_episodes), draw, size)

    def _network(self, output_dim: int) -> nn.Module:
        policy = self._config.policy
        assert isinstance(policy, MLPConfig | CustomPolicyConfig)  # the checks refuse the others
        return build_module(policy, self._pool.observation_dim, output_dim, self.env)

    def _require_finite(self, episodes: Episodes, seeds: list[int]) -> None:
        bad = ~np.isfinite(episodes.observations).all(axis=1) | ~np.isfinite(episodes.rewards)
        bad[episodes.ends] |= ~np.isfinite(episodes.last_observations).all(1) & ~episodes.terminated
        if bad.any():
            first = int(bad.argmax())
            seed = seeds[np.searchsorted(episodes.ends, first)]
            raise LauncherError(
                f"env: {self._pool.name} gave a reward or an observation that is not finite, in "
                f"the episode from reset(seed={seed}), near the action {episodes.actions[first]}. "
                "Mend the environment, or bound its values with a wrapper in env.wrappers."
            )


def _unmasked(observations: NDArray[Any]) -> Seen:
    return Seen(observations, np.empty((len(observations), 0), np.bool_))
