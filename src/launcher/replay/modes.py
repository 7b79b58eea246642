"""The distinct modes among the terminal states seen."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from launcher.trajectories import as_records


class ModeSet:
    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._unshared: list[bytes] = []

    def __len__(self) -> int:
        return len(self._seen)

    def add(self, finals: NDArray[Any]) -> int:
        """Note the terminal states of some modes, and return how many are new."""
        if not len(finals):
            return 0
        new = set(_as_keys(finals)) - self._seen
        self._seen |= new
        self._unshared += new
        return len(new)

    def take_news(self) -> torch.Tensor:
        """Return the modes added since the last call, for other ranks to `merge`."""
        news, self._unshared = self._unshared, []
        return _as_tensor(news)

    def merge(self, modes: torch.Tensor) -> None:
        self._seen.update(_as_keys(modes.numpy()))

    def state(self) -> torch.Tensor:
        return _as_tensor(sorted(self._seen))


def _as_keys(rows: NDArray[Any]) -> list[bytes]:
    return as_records(rows).tolist() if rows.size else []


def _as_tensor(keys: list[bytes]) -> torch.Tensor:
    width = len(keys[0]) if keys else 0
    return torch.tensor(np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), width))
