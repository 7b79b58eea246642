"""What a task asks of replay, wherever the buffer lives."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from launcher.trajectories import PackedTrajectories


class Reply(NamedTuple):
    replayed: PackedTrajectories | None = None
    novelty: int = 0  # modes in the trainer's contribution that were new to the buffer
    size: int = 0
    modes: int = 0  # distinct modes that have reached the buffer


class Replay(Protocol):
    waited: float  # seconds that this trainer has spent waiting for a buffer rank's replies

    def exchange(self, fresh: PackedTrajectories, is_mode: NDArray[np.bool_], wanted: int) -> Reply:
        """Hand over this iteration's trajectories, and get `wanted` earlier ones."""

    def state(self) -> dict[str, Any]:
        """Return this trainer's part of a checkpoint. All trainers must call it together."""

    def load(self, states: Sequence[dict[str, Any]]) -> None:
        """Restore from the parts of all trainers, however many there were."""

    def close(self) -> None: ...


def saved_buffers(states: Sequence[dict[str, Any]]) -> list[Any]:
    return [state["buffer"] for state in states if "buffer" in state]
