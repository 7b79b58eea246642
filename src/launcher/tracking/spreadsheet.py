"""CSV files that a spreadsheet opens without running or reinterpreting any text.

Text that could pass for a formula, a number or a date gets a leading apostrophe, and so does text
that starts with one. In code, `cell.removeprefix("'")` gives back the exact text.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path

from launcher.storage import write_atomically

_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
# Formulas, numbers, amounts and most dates start with something other than a letter or a bracket.
_STARTS_AS_TEXT = re.compile(r"[^\W\d]|[\[{]|\Z")
_WORDS_WITH_A_VALUE = re.compile(rf"(true|false|nan|inf|infinity)\s*\Z|({_MONTHS})\W*\d", re.I)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stay numbers, None is an empty cell, and anything else is text."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    content = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which other readers are spared if possible.
    encoding = "ascii" if content.isascii() else "utf-8-sig"
    write_atomically(path, content.encode(encoding, errors="replace"))


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    if isinstance(value, Real) and math.isfinite(value):
        return text
    return (
        text if _STARTS_AS_TEXT.match(text) and not _WORDS_WITH_A_VALUE.match(text) else f"'{text}"
    )
