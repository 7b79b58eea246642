"""What the task asks of an engine. Every engine trains the same torchgfn modules."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from launcher.training.task import Totals
from launcher.trajectories import PackedTrajectories


class Draw(NamedTuple):
    """How to sample: temperature applies first, and then the epsilon mix."""

    key: int
    epsilon: float = 0.0
    temperature: float = 1.0
    longest: bool = False  # exit only where nothing else is allowed: the worst case for memory
    trains: bool = True  # False if no `backward` will follow, so nothing need be kept for one


class Engine(Protocol):
    sampling_piece: int  # trajectories that a sampling job draws at once, unless told otherwise

    def sample(self, indices: range, draw: Draw) -> tuple[PackedTrajectories, NDArray[np.float64]]:
        """Return scored trajectories, and the log-probability with which each was drawn.

        The engine may keep their activations, for a `scores` or `backward` that follows at once.
        """

    def scores(self, batch: PackedTrajectories) -> NDArray[np.float64]:
        """Return log P_F - log P_B - log R of each trajectory, with no gradient."""

    def backward(self, batch: PackedTrajectories, totals: Totals) -> float:
        """Add these trajectories' share of the global loss's gradient, and return that share."""

    def release(self) -> None:
        """Give back whatever memory is held between calls."""
