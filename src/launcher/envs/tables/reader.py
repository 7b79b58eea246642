"""From a file to a score table."""

from pathlib import Path

import polars as pl

from launcher.envs.tables.table import ScoreTable


def read_table(path: Path, sequence_column: str, score_column: str) -> ScoreTable:
    """Read the table at `path`."""
    separator = "\t" if b"\t" in path.read_bytes()[:1000] else ","
    cells = pl.read_csv(path, separator=separator, has_header=False, infer_schema=False)
    header = cells.row(0)
    score = pl.nth(header.index(score_column)).cast(pl.Float64).alias("score")
    rows = pl.concat(
        cells[1:].select(pl.nth(i).str.to_uppercase().alias("sequence"), score)
        for i, name in enumerate(header)
        if name == sequence_column
    )
    rows = rows.group_by("sequence").mean().sort("sequence")
    return ScoreTable.from_sorted(rows["sequence"], rows["score"].to_numpy())
