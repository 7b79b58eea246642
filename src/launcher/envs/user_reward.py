"""A user's reward function: checked, and optionally cached."""

import inspect
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from launcher.config.options import Target
from launcher.errors import LauncherError
from launcher.plugins import bind, describe, instantiate, locate
from launcher.trajectories import as_records


class UserReward:
    """Calls a function, or an instance of a class, from a batch of objects to log-rewards.

    Strings reach it as a list, and other objects as an integer tensor [n, width] on the CPU.
    """

    def __init__(self, target: Target, cache_size: int) -> None:
        build = instantiate if inspect.isclass(locate(target, "env.reward")) else bind
        self._function: Callable[[Any], Any] = build(target, "env.reward")
        self._name = f"env.reward: {target.path}"
        self._cache_size = cache_size
        self._cache: OrderedDict[bytes, float] = OrderedDict()

    def __call__(self, objects: NDArray[Any]) -> NDArray[np.float64]:
        if not self._cache_size or not len(objects):
            return self._call(objects)
        keys: list[bytes] = as_records(objects).tolist()
        missing = {key: row for row, key in enumerate(keys) if key not in self._cache}
        values = self._call(objects[list(missing.values())])
        self._cache.update(zip(missing, values.tolist(), strict=True))
        log_rewards = np.array([self._cache[key] for key in keys])
        for key in keys:
            self._cache.move_to_end(key)
        while len(self._cache) > self._cache_size:
            self._cache.popitem(last=False)
        return log_rewards

    def _call(self, objects: NDArray[Any]) -> NDArray[np.float64]:
        batch = objects.tolist() if objects.ndim == 1 else torch.tensor(objects)
        return call_reward(partial(self._function, batch), objects, self._name)


class RewardError(LauncherError):
    """A reward raised, or gave something that cannot be trained on."""

    repeatable = False  # the service or file behind a reward may be back after a restart


def call_reward(reward: Callable[[], Any], objects: NDArray[Any], name: str) -> NDArray[np.float64]:
    """Return the log-rewards that `reward` gives `objects`, or an error that blames `name`."""
    if not len(objects):
        return np.empty(0)
    try:
        with torch.no_grad():
            result = reward()
        if isinstance(result, torch.Tensor):
            result = result.detach().double().cpu().numpy()
        log_rewards = np.array(result, dtype=np.float64)
    except (torch.OutOfMemoryError, MemoryError, RewardError):
        raise
    except Exception as error:
        raise RewardError(
            f"{name} failed on a batch that starts with {objects[:1].tolist()[0]!r}: "
            f"{describe(error)}"
        ) from error
    return checked_log_rewards(log_rewards, objects, name)


def checked_log_rewards(
    log_rewards: NDArray[np.float64], objects: NDArray[Any], name: str
) -> NDArray[np.float64]:
    if log_rewards.shape != (len(objects),):
        raise RewardError(
            f"{name} returned shape {log_rewards.shape} for {len(objects)} objects, the first of "
            f"them {objects[:1].tolist()[0]!r}. It must return one log-reward for each: shape "
            f"({len(objects)},)."
        )
    if not np.isfinite(log_rewards).all():
        row = int(np.argmin(np.isfinite(log_rewards)))
        raise RewardError(
            f"{name} gave the log-reward {log_rewards[row]} for {objects[row].tolist()!r}. "
            "A log-reward must be finite: give a reward of zero a small floor."
        )
    return log_rewards
