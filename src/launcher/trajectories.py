"""Trajectories in the compact form that outlives a micro-batch: actions and rewards."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class PackedTrajectories(NamedTuple):
    """Complete trajectories, packed end to end with no padding. States follow from the actions."""

    indices: NDArray[np.int64]  # [n] global trajectory indices
    lengths: NDArray[np.int64]  # [n] actions in each, the exit included
    actions: NDArray[Any]  # [lengths.sum(), *action_shape]
    finals: NDArray[Any]  # [n, width] the terminal states
    conditions: NDArray[Any]  # [n, width], 0 wide for an unconditional environment
    log_rewards: NDArray[np.float64]  # [n]

    @property
    def size(self) -> int:
        return len(self.lengths)

    def take(self, rows: slice | NDArray[np.int64]) -> "PackedTrajectories":
        """Select trajectories. A slice must have no step, and gives views."""
        lengths = self.lengths[rows]
        steps: slice | NDArray[np.int64]
        if isinstance(rows, slice):
            if len(lengths) == self.size:
                return self
            first = self.lengths[: rows.start or 0].sum()
            steps = slice(first, first + lengths.sum())
        else:
            shift = np.cumsum(self.lengths)[rows] - np.cumsum(lengths)
            steps = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        return PackedTrajectories(
            self.indices[rows],
            lengths,
            self.actions[steps],
            self.finals[rows],
            self.conditions[rows],
            self.log_rewards[rows],
        )

    @classmethod
    def join(cls, parts: Sequence["PackedTrajectories"]) -> "PackedTrajectories":
        return parts[0] if len(parts) == 1 else cls(*join_columns(parts))


def join_columns(parts: Iterable[Sequence[Any]]) -> list[NDArray[Any]]:
    """Concatenate the parts' first arrays, then their second ones, and so on."""
    return [c[0] if len(c) == 1 else np.concatenate(c) for c in zip(*parts, strict=True)]


def as_records(rows: NDArray[Any]) -> NDArray[np.void]:
    """View each row as one value, its bytes, which can be sorted or used as a key."""
    return np.ascontiguousarray(rows).view(f"V{rows.itemsize * math.prod(rows.shape[1:])}").ravel()


def compact_dtype(largest: int) -> type[np.signedinteger[Any]]:
    """Return the narrowest signed integer type that holds `largest`."""
    return np.int8 if largest < 2**7 else np.int16 if largest < 2**15 else np.int64
