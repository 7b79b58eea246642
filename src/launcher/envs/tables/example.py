"""The table that the sequence environment uses when it is given none."""

import itertools

import numpy as np
import polars as pl

from launcher.envs.tables.table import ScoreTable

# Any two differ in at least five of their six bases, so each makes a peak of its own.
MOTIF_HEIGHTS = {"TATAAT": 1.0, "CACGTG": 0.95, "GGGCGC": 0.9, "ATTTCA": 0.85}
# Sums and products round alike on every platform, which exp does not, so the digest is portable.
SHARE_BY_MISMATCHES = np.array([1.0, 0.8, 0.55, 0.3, 0.15, 0.05, 0.0])


def example_table() -> ScoreTable:
    """Return all 4,096 DNA 6-mers, scored by how closely they match one of four motifs."""
    letters = np.array(list(itertools.product("ACGT", repeat=6)))
    peaks = [
        height * SHARE_BY_MISMATCHES[(letters != np.array(list(motif))).sum(axis=1)]
        for motif, height in MOTIF_HEIGHTS.items()
    ]
    sequences = pl.Series(["".join(row) for row in letters])
    return ScoreTable.from_sorted(sequences, np.max(peaks, axis=0))
