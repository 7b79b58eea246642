"""Recovery from a GPU that runs out of memory in the middle of a job."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from launcher.errors import LauncherError

log = logging.getLogger(__name__)

T = TypeVar("T")


class MicroBatch:
    """A rank's micro-batch size, which halves whenever its GPU runs out of memory."""

    def __init__(self, size: int | None, rank: int) -> None:
        self.size = size
        self._rank = rank

    def retry(self, step: Callable[[int | None], T], count: int, undo: Callable[[], None]) -> T:
        """Run `step` on `count` trajectories. It talks to no rank, so the others merely wait."""
        while True:
            try:
                return step(self.size)
            except torch.OutOfMemoryError:
                size = min(self.size or count, count)
            # Out here, the traceback has let go of the tensors of the failed step.
            if size == 1:
                raise LauncherError(
                    "The GPU ran out of memory on a single trajectory. Use a smaller policy, or "
                    "free the memory that other programs hold."
                )
            self.size = size // 2
            log.warning(
                f"Rank {self._rank} ran out of GPU memory at micro-batch {size:,}, and repeats "
                f"the step at {self.size:,}.",
                extra={"any_rank": True},
            )
            undo()
            torch.cuda.empty_cache()
