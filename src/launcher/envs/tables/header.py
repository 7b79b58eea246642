"""Finding the header among a file's first rows, and the wanted columns in it."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from launcher.envs.tables.cells import PADDING, Source, quote
from launcher.errors import ConfigError, suggest

ROWS_SEARCHED = 1000

Row = Sequence[str | None]

# What pandas, polars and readr append to a repeated column name.
_RENAMED_COPY = re.compile(r"(\.\d+|_duplicated_\d+|\.\.\.\d+)$")


def fold(name: str | None) -> str:
    """Reduce a column name to what a reader would call the same name."""
    name = unicodedata.normalize("NFKC", name or "").strip(PADDING + "#")
    return " ".join(name.casefold().split())


@dataclass(frozen=True)
class Header:
    """The header's line, its number of cells, and the positions of the wanted columns."""

    line: int
    width: int
    sequences: tuple[int, ...]
    score: int


@dataclass(frozen=True)
class Columns:
    """The names of the wanted columns."""

    sequence: str
    score: str

    def __post_init__(self) -> None:
        for key, name in self._by_key.items():
            if not fold(name):
                raise ConfigError(f"{key} is empty. Set it to the name of a column in the table.")
        if fold(self.sequence) == fold(self.score):
            raise ConfigError(
                f"env.sequence_column and env.score_column are both {quote(self.score)}. "
                "Name two different columns."
            )

    @property
    def _by_key(self) -> dict[str, str]:
        return {"env.sequence_column": self.sequence, "env.score_column": self.score}

    def are_in(self, row: Row) -> bool:
        return bool(self._sequence_positions(row) and self._score_positions(row))

    def header(self, row: Row, line: int, source: Source) -> Header:
        """Locate the columns in a row that has them."""
        scores = self._score_positions(row)
        if len(scores) > 1:
            raise source.error(
                f"columns {scores[0] + 1} and {scores[1] + 1} are both named {quote(self.score)}. "
                "Rename one, and set env.score_column to the one that you want.",
                line,
            )
        sequences = [i for i in self._sequence_positions(row) if i != scores[0]]
        for name in (row[i] or "" for i in sequences):
            if fold(name) != fold(self.sequence):
                source.warn(f"read column {quote(name)} as a {quote(self.sequence)} column.")
        return Header(line, len(row), tuple(sequences), scores[0])

    def not_found(self, rows: Iterable[Row], source: Source) -> ConfigError:
        """Explain what is missing from the row that looks most like a header."""
        named = [names for row in rows if (names := [c.strip() for c in row if c and fold(c)])]
        if not named:
            return source.error("the file is empty. Save or download it again.")
        names = max(named, key=self._likeness)
        listed = ", ".join(map(quote, names[:12])) + (", ..." if len(names) > 12 else "")
        if len(names) == 1:
            return source.error(
                f"no row names the columns {quote(self.sequence)} and {quote(self.score)}; the "
                f"nearest is the single cell {listed}. A table needs a header, with commas, "
                "semicolons or tabs between its columns."
            )
        found = {fold(name) for name in names}
        key, wanted = next((k, name) for k, name in self._by_key.items() if fold(name) not in found)
        if any(re.fullmatch(r"[+-]?\d*[.,]\d+|[+-]?\d", name) for name in names):
            remedy = f"If that is data, add a header above it: {self.sequence},{self.score}"
        else:
            remedy = suggest(wanted, names[:100])
        return ConfigError(
            f"{key}: {source.name} has no column {quote(wanted)}; its header is {listed}. {remedy}"
        )

    def _likeness(self, names: Sequence[str]) -> tuple[int, int]:
        folded = [fold(name) for name in names]
        near = sum(
            bool(difflib.get_close_matches(fold(wanted), folded, n=1, cutoff=0.75))
            for wanted in self._by_key.values()
        )
        # A title has fewer cells than the header, and of equals `max` keeps the first.
        return (near if len(names) > 1 else 0), len(names)

    def _sequence_positions(self, row: Row) -> list[int]:
        wanted = fold(self.sequence)
        names = map(fold, row)
        return [i for i, name in enumerate(names) if wanted in (name, _RENAMED_COPY.sub("", name))]

    def _score_positions(self, row: Row) -> list[int]:
        wanted = fold(self.score)
        alike = [i for i, name in enumerate(row) if fold(name) == wanted]
        return [i for i in alike if (row[i] or "").strip() == self.score] or alike
