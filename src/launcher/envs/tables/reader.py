"""From a file to a score table."""

import io
import lzma
import math
import zlib
from pathlib import Path

import polars as pl

from launcher.envs.tables.cells import SCORE, Source, quote
from launcher.envs.tables.delimited import read_delimited
from launcher.envs.tables.files import check_is_file, open_bytes
from launcher.envs.tables.furniture import drop_margins, drop_summaries
from launcher.envs.tables.header import Columns
from launcher.envs.tables.parquet import read_parquet
from launcher.envs.tables.scores import parse_scores
from launcher.envs.tables.sequences import combine_repeats, list_measurements
from launcher.envs.tables.table import ScoreTable
from launcher.envs.tables.workbook import read_workbook

_PARQUET_MAGIC = b"PAR1\x15"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: Path, sequence_column: str, score_column: str) -> ScoreTable:
    """Read the table at `path`, by the rules in docs/score-tables.md.

    Raises:
        ConfigError: If the file is unreadable, ambiguous, too large, or has nothing to learn.
    """
    columns, source = Columns(sequence_column, score_column), Source(str(path))
    rows = _read_cells(path.expanduser(), columns, source)
    rows = drop_margins(rows, columns, source)
    rows = parse_scores(rows, source)
    rows = _drop_unscored(rows, columns, source)
    rows = drop_summaries(rows, source)
    _check_spread(rows, source)
    rows = list_measurements(rows, source)
    rows = combine_repeats(rows, source)
    # Means can be equal where the measurements were not.
    _check_spread(rows, source)
    return ScoreTable.from_sorted(
        rows["sequence"], rows["score"].to_numpy(), tuple(source.warnings)
    )


def _read_cells(path: Path, columns: Columns, source: Source) -> pl.DataFrame:
    try:
        check_is_file(path)
        with open_bytes(path) as file:
            magic = file.read(8)
            if magic.startswith(_WORKBOOK_MAGIC):
                return read_workbook(magic + file.read(), columns, source)
            if magic.startswith(_PARQUET_MAGIC):
                # Given a path, polars reads only the row count and the columns that it needs.
                is_plain = isinstance(file, io.BufferedReader)
                return read_parquet(path if is_plain else magic + file.read(), columns, source)
        return read_delimited(path, columns, source)
    except PermissionError:
        raise source.error(
            "permission denied. Make the file readable, and close any program that locks it."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise source.error(
            f"the file is damaged or unreadable ({error}). Save or download it again."
        ) from None


def _drop_unscored(rows: pl.DataFrame, columns: Columns, source: Source) -> pl.DataFrame:
    if not len(rows):
        raise source.error("there are no sequences below the header. Add some, with their scores.")
    is_scored = SCORE.is_not_nan().fill_null(False)
    unscored = rows.filter(~is_scored)
    if len(unscored) == len(rows):
        raise source.error(
            f"no row has a score in column {quote(columns.score)}. "
            "Fill it in, or set env.score_column to another column."
        )
    source.warn_skipped(unscored, "with no score")
    return rows.filter(is_scored)


def _check_spread(rows: pl.DataFrame, source: Source) -> None:
    """Rewards scale the scores by their range, which must be positive and finite."""
    low, high = rows.select(low=SCORE.min(), high=SCORE.max()).row(0)
    if low is None:
        raise source.error("there are only summary rows below the header. Add the sequences.")
    if low == high:
        raise source.error(
            f"every sequence has the score {low:g}, so the scores cannot be scaled from 0 to 1. "
            "Set env.score_column to a column that varies, or add sequences."
        )
    if math.isinf(high - low):
        raise source.error(
            f"the scores run from {low:g} to {high:g}, a range that overflows. "
            "Rescale them, and leave the cell empty where a number stands for no score."
        )
