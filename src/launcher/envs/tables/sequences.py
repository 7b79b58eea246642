"""From rows of cells to one score for each distinct sequence."""

import re

import numpy as np
import polars as pl

from launcher.envs.tables import limits
from launcher.envs.tables.cells import LINE, SCORE, SEQUENCES, Source, quote
from launcher.units import counted

# Besides letters and digits, the usual signs for a stop codon and a gap.
_SYMBOLS = "A-Za-z0-9*_-"
SEQUENCE_PATTERN = f"^[*_-]*[A-Za-z0-9][{_SYMBOLS}]*$"

_SEQUENCE = pl.col("sequence")


def list_measurements(cells: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return (line, sequence, score) for each distinct sequence of each row."""
    unnamed = cells.filter(pl.all_horizontal(SEQUENCES.is_null()))
    if len(unnamed):
        raise source.error(
            f"the score {unnamed['score'][0]:g} has no sequence. Fill it in or delete the row. "
            "(Merged cells leave such gaps, and so does pandas where the sequence was NA.)",
            unnamed["line"][0],
        )
    names = cells.select(SEQUENCES).columns
    for name in names:
        _check_letters(cells, name, source)
    cells = cells.with_columns(SEQUENCES.str.to_uppercase())

    parts = []
    for i, name in enumerate(names):
        # A palindrome beside its own reverse complement is one measurement.
        is_new = [pl.col(name).ne_missing(pl.col(earlier)) for earlier in names[:i]]
        rows = cells.filter(pl.col(name).is_not_null(), *is_new)
        parts.append(rows.select(LINE, pl.col(name).alias("sequence"), SCORE))
    measurements = pl.concat(parts)
    longest = measurements.select(_SEQUENCE.str.len_bytes().max()).item()
    limits.check_letters(len(measurements), longest, source)
    _warn_of_strays(measurements, source)
    return measurements


def _check_letters(cells: pl.DataFrame, name: str, source: Source) -> None:
    invalid = cells.filter(~pl.col(name).str.contains(SEQUENCE_PATTERN))
    if not len(invalid):
        return
    line, sequence = invalid.select(LINE, name).row(0)
    stray = re.search(f"[^{_SYMBOLS}]", sequence)
    problem = f"contains {stray[0]!a}" if stray else "has no letters"
    raise source.error(
        f"the sequence {quote(sequence)} {problem}. Sequences are made of A-Z, 0-9, *, - and _. "
        "Correct it; if this column does not hold the sequences, set env.sequence_column.",
        line,
    )


def _warn_of_strays(measurements: pl.DataFrame, source: Source) -> None:
    """One control labelled WT among DNA widens the alphabet, and so the whole space."""
    is_stray = measurements["sequence"].str.contains("[^ACGTU]")
    if 0 < is_stray.sum() <= len(measurements) // 20:
        strays = measurements.filter(is_stray)
        source.warn(
            f"the table looks like DNA or RNA, but for {counted(len(strays), 'sequence')}, such as "
            f"{quote(strays['sequence'][0])} ({source.places(strays['line'])}). Other letters "
            "join the alphabet and enlarge the space, so delete any row that is not a sequence."
        )


def combine_repeats(measurements: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return (sequence, mean score) in dictionary order."""
    rows = measurements.sort("sequence", "score")
    is_first = rows.select(_SEQUENCE.ne_missing(_SEQUENCE.shift())).to_series()
    if is_first.all():
        return rows.drop("line")

    starts = np.flatnonzero(is_first.to_numpy())
    sizes = np.diff(starts, append=len(rows))
    # Summing in ascending order makes the rounding independent of the file's row order, and
    # summing the excess over the least leaves a score that was merely copied exactly as it was.
    scores = rows["score"].to_numpy()
    least = scores[starts]
    means = least + np.add.reduceat((scores - least.repeat(sizes)) / sizes.repeat(sizes), starts)

    example = int(np.argmax(sizes > 1))
    repeats = rows.slice(int(starts[example]), int(sizes[example]))
    source.warn(
        f"took the mean score for {counted(int((sizes > 1).sum()), 'sequence')} measured more than "
        f"once, such as {quote(repeats['sequence'][0])} ({source.places(repeats['line'].sort())})."
    )
    return pl.DataFrame({"sequence": rows["sequence"].filter(is_first), "score": means})
