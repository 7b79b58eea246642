"""Cells from Parquet."""

from pathlib import Path

import polars as pl

from launcher.envs.tables import limits
from launcher.envs.tables.cells import Source, quote, select_cells
from launcher.envs.tables.header import Columns

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Binary, pl.Null)


def read_parquet(file: Path | bytes, columns: Columns, source: Source) -> pl.DataFrame:
    source.unit = "row"
    try:
        return _wanted_cells(pl.scan_parquet(file, glob=False), columns, source)
    except pl.exceptions.PolarsError as error:
        raise source.error(
            f"this is not readable Parquet ({str(error).splitlines()[0]}). "
            "Save or download it again."
        ) from None


def _wanted_cells(table: pl.LazyFrame, columns: Columns, source: Source) -> pl.DataFrame:
    schema = table.collect_schema()
    names, types = schema.names(), schema.dtypes()
    if not columns.are_in(names):
        raise columns.not_found([names], source)
    header = columns.header(names, 0, source)
    limits.check_rows(table.select(pl.len()).collect().item(), source)

    for i in header.sequences:
        if types[i] not in _TEXT_TYPES:
            raise source.error(
                f"column {quote(names[i])} holds {types[i]}. Save the sequences as strings."
            )
    score_type, score = types[header.score], pl.nth(header.score)
    if score_type in _TEXT_TYPES:
        text, number = score, None
    elif score_type.is_numeric():
        # By way of its shortest decimal form, a float32 0.1 reads as the 0.1 of the same CSV.
        text, number = pl.lit(None), score if score_type == pl.Float64 else score.cast(pl.String)
    else:
        raise source.error(
            f"column {quote(names[header.score])} holds {score_type}. Save the scores as numbers."
        )
    lines = pl.int_range(1, pl.len() + 1)
    sequences = [pl.nth(i) for i in header.sequences]
    return table.select(select_cells(lines, sequences, text, number)).collect()
