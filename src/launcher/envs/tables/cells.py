"""What every file format is reduced to: the wanted cells of each row, and where the row was."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from launcher.errors import ConfigError
from launcher.units import counted

# The cells of a table are a frame with these columns.
LINE = pl.col("line")
SEQUENCES = pl.col(r"^sequence_\d+$")
TEXT = pl.col("text")  # The score as written, or null where the file stores a number.
SCORE = pl.col("score")  # The score as a number, once it is known.

# Whitespace, and the invisible characters that come along when text is pasted.
PADDING = " \t\r\n\x00\x1a\u00a0\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"


def select_cells(
    line: pl.Expr, sequences: Sequence[pl.Expr], text: pl.Expr, score: pl.Expr | None = None
) -> list[pl.Expr]:
    """Name and trim a format's columns. An empty cell becomes null."""

    def trim(cell: pl.Expr) -> pl.Expr:
        trimmed = cell.cast(pl.String).str.strip_chars(PADDING)
        return pl.when(trimmed != "").then(trimmed)

    return [
        line.cast(pl.UInt32).alias("line"),
        *(trim(cell).alias(f"sequence_{i}") for i, cell in enumerate(sequences)),
        trim(text).alias("text"),
        (pl.lit(None) if score is None else score).cast(pl.Float64).alias("score"),
    ]


@dataclass
class Source:
    """The file being read: words its errors and collects its warnings."""

    name: str
    unit: str = "line"
    semicolons: bool = False
    warnings: list[str] = field(default_factory=list)

    def error(self, problem: str, line: int | None = None) -> ConfigError:
        place = self.name if line is None else f"{self.name}, {self.unit} {line}"
        return ConfigError(f"env.table: {place}: {problem}")

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.name}: {message}")

    def warn_skipped(self, rows: pl.DataFrame, reason: str) -> None:
        if len(rows):
            self.warn(
                f"skipped {counted(len(rows), 'row')} {reason} ({self.places(rows['line'])})."
            )

    def places(self, lines: pl.Series) -> str:
        """Return 'line 4', or 'lines 4, 9, 12, ...'."""
        listed = ", ".join(map(str, lines.head(3))) + (", ..." if len(lines) > 3 else "")
        return f"{self.unit}{'s' if len(lines) > 1 else ''} {listed}"


def quote(cell: str) -> str:
    """Show a cell in a message, with invisible characters spelt out."""
    return repr(cell if len(cell) <= 40 else f"{cell[:37]}...")
