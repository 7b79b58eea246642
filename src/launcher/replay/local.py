"""Replay from a buffer that the trainer holds itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher.replay.buffer import Buffer
from launcher.replay.protocol import Reply, saved_buffers
from launcher.trajectories import PackedTrajectories


class LocalReplay:
    waited = 0.0

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def exchange(self, fresh: PackedTrajectories, is_mode: NDArray[np.bool_], wanted: int) -> Reply:
        buffer = self._buffer
        replayed = buffer.draw(wanted, int(fresh.indices[0])) if wanted and buffer.size else None
        novelty = buffer.add(fresh, is_mode)
        return Reply(replayed, novelty, buffer.size, len(buffer.modes))

    def state(self) -> dict[str, Any]:
        return {"buffer": self._buffer.state()}

    def load(self, states: Sequence[dict[str, Any]]) -> None:
        self._buffer.load(saved_buffers(states))

    def close(self) -> None:
        """There is no other rank to tell."""
