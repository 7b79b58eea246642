"""Deals the steps of a global batch into minibatches, alike on every rank."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from launcher import rng


def deal(key: int, total: int, own: range, size: int) -> Iterator[tuple[NDArray[np.int64], int]]:
    """Shuffle `total` steps into the fewest minibatches of at most `size`, all about as large.

    For each, yield the steps among `own` (counted from its start, and maybe none), and how many
    steps the minibatch has on all ranks.
    """
    order = np.argsort(rng.uniform(key, np.arange(total)))
    count = -(-total // size)
    bounds = np.arange(count + 1) * total // count
    places = np.flatnonzero((own.start <= order) & (order < own.stop))
    rows, cuts = order[places] - own.start, np.searchsorted(places, bounds).tolist()
    for start, stop, steps in zip(cuts, cuts[1:], np.diff(bounds).tolist(), strict=False):
        yield rows[start:stop], steps
