"""Reads the observations of `env.data`: a named column of numbers for each variable."""

import csv
import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from launcher.config.yaml_file import read_text
from launcher.errors import ConfigError

_Line = tuple[int, list[str]]  # its number, and its cells


def read_observations(path: Path) -> NDArray[np.float64]:
    if not path.is_file():
        raise ConfigError(f"env.data: there is no file {path}. Name a CSV file.")
    text = read_text(path)
    separator = _separator(text)
    lines = _from_header_on(text, separator)
    if len(lines) < 2 or _numbers(list(filter(None, lines[0][1]))):
        raise ConfigError(
            f"env.data: {path} must name two or more variables in its first line, with commas, "
            "semicolons or tabs between them, and hold an observation in each line below."
        )
    (_, names), *lines = lines
    # Data-frame libraries number their rows in a first column that has no name.
    start = 0 if names[0] else 1
    stop = 1 + max(place for place, name in enumerate(names) if name)
    mark = _decimal_mark([cell for _, cells in lines for cell in cells], separator)
    rows = []
    for number, cells in lines:
        rows.append(_numbers([cell.replace(mark, ".") for cell in cells[start:stop]]))
        if len(rows[-1]) != stop - start or any(cells[stop:]):
            raise ConfigError(
                f"env.data: line {number} of {path} is {separator.join(cells)!r}, which is not "
                f"{stop - start} finite numbers. Write plain numbers there, or remove the line."
            )
    return np.array(rows)


def _separator(text: str) -> str:
    """Search from the end, away from any title. Commas come last: they may be decimal marks."""
    lines = map(str.strip, reversed(text.splitlines()))
    return next((mark for line in lines for mark in "\t;|," if mark in line), ",")


def _from_header_on(text: str, separator: str) -> list[_Line]:
    """Leave out empty lines, and a title above the header."""
    reader = csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True)
    lines: list[_Line] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        if sum(map(bool, cells)) >= (1 if lines else 2):
            lines.append((reader.line_num, cells))
    return lines


def _decimal_mark(cells: list[str], separator: str) -> str:
    """A comma is one only in a file with no points, where it cannot be marking thousands."""
    surely = separator == ";" or any(re.search(r",(?!\d{3}\b)|^-?0,", cell) for cell in cells)
    return "," if surely and not any("." in cell for cell in cells) else "."


def _numbers(cells: list[str]) -> list[float]:
    """Return the cells as numbers, or nothing unless all of them are finite ones."""
    try:
        numbers = [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in cells]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
