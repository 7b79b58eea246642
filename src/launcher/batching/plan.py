"""From the trajectories consumed to what each trainer samples next."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal, NamedTuple

from launcher.batching.steps import Stage

Remainder = Literal["spread", "drop"]


class Share(NamedTuple):
    """One trainer's part of one iteration."""

    batch_size: int  # what all trainers really sample
    per_node_batch_size: int
    indices: range  # global indices of this trainer's trajectories
    agent_indices: range  # those of all the trainers that share its model


@dataclass(frozen=True)
class StagePlan:
    start: int
    batch_size: int
    per_node_batch_size: int
    largest_share: int
    iterations: int | None  # None when the budget is not in trajectories


@dataclass(frozen=True)
class BatchPlan:
    """A schedule of global batch sizes, cut up for a number of trainers."""

    stages: tuple[Stage, ...]
    num_training_ranks: int
    remainder: Remainder = "spread"

    def cut(self, batch_size: int) -> tuple[int, int]:
        """Return the per-node batch size, and how many trainers take one trajectory more."""
        per_node_batch_size = batch_size // self.num_training_ranks
        left_over = batch_size % self.num_training_ranks
        return per_node_batch_size, left_over if self.remainder == "spread" else 0

    def share(self, consumed: int, trainer: int, agent: range | None = None) -> Share:
        """Plan the iteration that starts after `consumed` trajectories.

        `agent` holds the trainers that share a model with `trainer`: by default, all of them.
        """
        stage = self.stages[bisect_right(self.stages, consumed, key=lambda s: s.start) - 1]
        per_node_batch_size, extra = self.cut(stage.batch_size)

        def first_index(rank: int) -> int:
            return consumed + rank * per_node_batch_size + min(rank, extra)

        agent = agent or range(self.num_training_ranks)
        return Share(
            batch_size=first_index(self.num_training_ranks) - consumed,
            per_node_batch_size=per_node_batch_size,
            indices=range(first_index(trainer), first_index(trainer + 1)),
            agent_indices=range(first_index(agent.start), first_index(agent.stop)),
        )

    def outline(self, n_trajectories: int | None) -> list[StagePlan]:
        """Count each stage's iterations in closed form, so that any budget answers at once."""
        outline, consumed = [], 0
        ends = [stage.start for stage in self.stages[1:]]
        for stage, end in zip(self.stages, [*ends, None], strict=True):
            share = self.share(stage.start, trainer=0)
            iterations = None
            if n_trajectories is not None:
                stop = n_trajectories if end is None else min(end, n_trajectories)
                iterations = max(0, -((consumed - stop) // share.batch_size))
                consumed += iterations * share.batch_size
            outline.append(
                StagePlan(
                    stage.start,
                    share.batch_size,
                    share.per_node_batch_size,
                    largest_share=len(share.indices),
                    iterations=iterations,
                )
            )
        return outline

    def totals(self, n_trajectories: int | None) -> tuple[int | None, int | None]:
        """Return the iterations and the trajectories that a budget comes to."""
        if n_trajectories is None:
            return None, None
        counts = [(s.iterations or 0, s.batch_size) for s in self.outline(n_trajectories)]
        return sum(n for n, _ in counts), sum(n * size for n, size in counts)

    def largest_share(self, n_trajectories: int | None) -> int:
        """Return the most trajectories that any trainer samples in one iteration of the run."""
        return max(s.largest_share for s in self.outline(n_trajectories) if s.iterations != 0)


def micro_batches(count: int, size: int | None) -> list[slice]:
    """Cut `count` items into pieces of `size`, the last one ragged. None keeps them whole."""
    size = size or max(count, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def pieces(indices: range, size: int | None, most: int | None = None) -> list[range]:
    """Cut `indices` into micro-batches of `size`, but of no more than `most`."""
    size = min(size or most, most) if most else size
    return [indices[piece] for piece in micro_batches(len(indices), size)]
