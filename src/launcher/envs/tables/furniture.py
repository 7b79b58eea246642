"""Rows that belong to the sheet and not to the data: headers, units, totals and footnotes."""

import math
from collections.abc import Callable
from typing import Any

import polars as pl

from launcher.envs.tables.cells import LINE, SCORE, SEQUENCES, TEXT, Source, quote
from launcher.envs.tables.header import Columns, fold
from launcher.envs.tables.scores import is_missing
from launcher.envs.tables.sequences import SEQUENCE_PATTERN

_FIRST_SEQUENCE = pl.col("sequence_0")
_FOOTER_ROWS = 10

_STATISTICS: dict[str, Callable[[pl.Series], Any]] = {
    **dict.fromkeys(
        ["TOTAL", "TOTALS", "GRAND TOTAL", "SUBTOTAL", "SUM", "SUMME", "GESAMT"], pl.Series.sum
    ),
    **dict.fromkeys(["MEAN", "AVERAGE", "AVG", "MITTELWERT", "MOYENNE"], pl.Series.mean),
    **dict.fromkeys(["SD", "STD", "STDEV"], pl.Series.std),
    **dict.fromkeys(["MIN", "MINIMUM"], pl.Series.min),
    **dict.fromkeys(["MAX", "MAXIMUM"], pl.Series.max),
    "MEDIAN": pl.Series.median,
    "COUNT": pl.Series.len,
}
_IS_LABEL = _FIRST_SEQUENCE.str.contains(f"^(?i:{'|'.join(_STATISTICS)}):?$").fill_null(False)


def drop_margins(cells: pl.DataFrame, columns: Columns, source: Source) -> pl.DataFrame:
    """Drop empty rows, repeated headers, and rows with no sequence above or below the data."""
    no_sequence = pl.all_horizontal(SEQUENCES.is_null())
    cells = cells.filter(~(no_sequence & TEXT.is_null() & SCORE.is_null()))

    # Joining files leaves their headers among the rows.
    words = cells.filter(TEXT.cast(pl.Float64, strict=False).is_null())
    headers = words.filter(
        TEXT.str.to_lowercase() == fold(columns.score),
        _FIRST_SEQUENCE.str.to_lowercase().str.strip_chars("# ") == fold(columns.sequence),
    )
    source.warn_skipped(headers, "repeating the header")
    cells = _without(cells, headers)

    # A number beside a mistyped sequence is data in need of a correction, even in the margins.
    has_number = SCORE.is_not_null() | TEXT.str.contains(r"^\W*\d[\d\WeE]*$").fill_null(False)
    has_sequence = pl.any_horizontal(SEQUENCES.str.contains(SEQUENCE_PATTERN).fill_null(False))
    above = cells.head(2).filter((has_sequence | has_number).cum_sum() == 0)
    is_data = has_sequence | (has_number & ~no_sequence)
    below = cells.tail(_FOOTER_ROWS).filter(is_data.cum_sum(reverse=True) == 0)
    margins = pl.concat([above, below]).unique("line").sort("line")
    remarks = margins.filter(SCORE.is_not_null() | ~is_missing(TEXT) | ~no_sequence)
    source.warn_skipped(remarks, "with no sequence, above or below the data")
    return _without(cells, margins)


def drop_summaries(cells: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Drop rows such as Total and Mean, but keep MEAN where it is a peptide."""
    labelled = cells.filter(_IS_LABEL)
    if not len(labelled):
        return cells
    data = _without(cells, labelled)
    sequences, last_line = data["sequence_0"], data["line"].last() or 0

    summaries = []
    for written, rows in labelled.group_by(_FIRST_SEQUENCE, maintain_order=True):
        label = str(written[0]).upper()
        if not all(sequences.str.contains(f"(?i){letter}").any() for letter in set(label)):
            summaries.append(rows)
            continue
        line, score = rows.select(LINE, SCORE).row(-1)
        statistic = _STATISTICS[label.rstrip(":")](data["score"])
        # The tolerance allows for a figure that the spreadsheet rounded.
        agrees = statistic is not None and math.isclose(score, statistic, rel_tol=0.02)
        if not (agrees and line > last_line):
            continue
        if (sequences.str.len_bytes() == len(label)).any():
            raise source.error(
                f"{quote(label)} may be a sequence, but its score also summarises the other rows. "
                "Delete the row if it is a summary, or move it to the top if it is a sequence.",
                line,
            )
        summaries.append(rows.tail(1))
    if not summaries:
        return cells
    skipped = pl.concat(summaries).sort("line")
    source.warn_skipped(skipped, f"of summary, such as {quote(skipped['sequence_0'][0])}")
    return _without(cells, skipped)


def _without(cells: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return cells.filter(~LINE.is_in(rows["line"].implode())) if len(rows) else cells
