"""What each loss is a mean over, so that the pieces of a batch add up to the whole batch's loss.

A mean of the pieces' means is wrong by several per cent wherever pieces differ in length.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from launcher.config.gflownet import CustomLossConfig, FlowMatchingConfig, LossConfig, SubTBConfig
from launcher.training.task import Totals


class Count(IntEnum):
    """Places in a vector of totals. Counts of sub-trajectories by length follow, where needed."""

    TRAJECTORIES = 0
    TRANSITIONS = 1
    NON_EXIT_TRANSITIONS = 2
    SUB_TRAJECTORIES = 3
    SCORE_SUM = 4


_BY_LOSS = {
    "db": Count.TRANSITIONS,
    "modified_db": Count.NON_EXIT_TRANSITIONS,
    "fm": Count.NON_EXIT_TRANSITIONS,  # for its flows; it matches rewards once per trajectory
}
_BY_WEIGHTING = {
    "DB": Count.TRANSITIONS,
    "equal": Count.SUB_TRAJECTORIES,
    "geometric": Count.SUB_TRAJECTORIES,  # of each length apart
}


class Objective:
    def __init__(self, config: LossConfig, max_steps: int | None) -> None:
        self.config = config
        self.name = config.name
        self.weighting = config.weighting if isinstance(config, SubTBConfig) else None
        self._max_steps = max_steps
        if isinstance(config, CustomLossConfig):
            self.mean_over = Count[config.mean_over.upper()]
        elif self.weighting:
            self.mean_over = _BY_WEIGHTING.get(self.weighting, Count.TRAJECTORIES)
        else:
            self.mean_over = _BY_LOSS.get(self.name, Count.TRAJECTORIES)
        # Otherwise the plan already knows the total, and the ranks need not exchange it.
        self.needs_totals = self.mean_over != Count.TRAJECTORIES or self.name == "log_variance"

    def count(self, lengths: NDArray[np.int64], score_sum: float = 0.0) -> Totals:
        """Return the totals of some trajectories. Those of several pieces simply add."""
        n, steps = len(lengths), int(lengths.sum())
        totals = np.array([n, steps, steps - n, (lengths @ lengths + steps) / 2, score_sum])
        if self.weighting != "geometric":
            return totals
        # A trajectory of n steps holds n - m + 1 sub-trajectories of length m.
        longest_first = np.bincount(lengths, minlength=(self._max_steps or 0) + 1)[:0:-1]
        return np.append(totals, longest_first.cumsum().cumsum()[::-1])

    def geometric_weights(self, totals: Totals) -> NDArray[np.float64]:
        """Return the weight of one sub-trajectory of each length from 1 to the longest."""
        assert isinstance(self.config, SubTBConfig)
        counts = np.trim_zeros(totals[len(Count) :], "b")
        weights = self.config.lamda ** np.arange(len(counts))
        return np.asarray(weights / weights.sum() / counts)

    def sub_trajectory_weights(
        self, lengths: NDArray[np.int64], totals: Totals
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return a factor for each span from 1, and one for each trajectory.

        A sub-trajectory weighs their product, as in torchgfn. Detailed balance has one span.
        """
        if self.weighting == "geometric":
            return self.geometric_weights(totals), np.ones(len(lengths))
        single_steps = self.weighting in (None, "DB", "ModifiedDB")
        by_span = np.ones(1 if single_steps else lengths.max())
        if isinstance(self.config, SubTBConfig) and self.weighting == "geometric_within":
            by_span = self.config.lamda ** np.arange(len(by_span))
        by_trajectory = np.full(len(lengths), 1 / totals[self.mean_over])
        if self.mean_over == Count.TRAJECTORIES:
            # Each trajectory's weights add up to the same. It has n - m + 1 spans of m steps.
            padded = np.append(by_span, np.zeros(lengths.max() - len(by_span)))
            by_trajectory /= padded.cumsum().cumsum()[lengths - 1]
        return by_span, by_trajectory

    def flow_matching_weights(self, totals: Totals) -> tuple[float, float]:
        """Return the weights of one state's flow residual, and of one reward residual."""
        assert isinstance(self.config, FlowMatchingConfig)
        states = max(totals[Count.NON_EXIT_TRANSITIONS], 1)
        return 1 / states, self.config.alpha / totals[Count.TRAJECTORIES]
