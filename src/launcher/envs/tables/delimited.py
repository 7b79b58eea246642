"""Cells from CSV, TSV and their kin.

`polars.read_csv` loses line numbers after a quoted line break and gives up on a stray quote.
So polars only splits blocks whose quotes cannot matter, which is nearly all of them, and the
`csv` module takes over from the first block where they might.
"""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import polars as pl

from launcher.envs.tables import limits
from launcher.envs.tables.cells import LINE, PADDING, SEQUENCES, Source, select_cells
from launcher.envs.tables.files import open_text
from launcher.envs.tables.header import ROWS_SEARCHED, Columns, Header

SEPARATORS = "\t,;|"
BLOCK_CHARACTERS = 2**22
_RECORDS_PER_BLOCK = 2**14

_FIELDS = pl.col("fields")


def read_delimited(path: Path, columns: Columns, source: Source) -> pl.DataFrame:
    with open_text(path) as text:
        head = text.read(2**20).replace("\0", " ").split("\n")
    separator, header = _find_header(head, columns, source)
    source.semicolons = separator == ";"
    _check_size(path, header, source)

    blocks, n_sequences, longest = [], 0, 0
    with open_text(path) as text:
        for _ in range(header.line):
            text.readline()
        for records in _split(text, separator, header, source):
            _check_widths(records, separator, header, source)
            blocks.append(cells := _wanted_cells(records, header))
            n_sequences += len(cells) * len(header.sequences)
            lengths = cells.select(SEQUENCES.str.len_bytes().max().fill_null(0)).row(0)
            longest = max(longest, *lengths)
            limits.check_letters(n_sequences, longest, source)
    return pl.concat(blocks) if blocks else _wanted_cells(_records([], []), header)


def _parse(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(head: list[str], columns: Columns, source: Source) -> tuple[str, Header]:
    """Return the separator and the first row that, split by it, names both columns."""
    seen = []
    for start in range(min(len(head), ROWS_SEARCHED)):
        for separator in SEPARATORS:
            # A column name may hold a line break. Starting afresh at each line keeps a stray
            # quote in a title from hiding the header.
            lines = (f"{line}\n" for line in itertools.islice(head, start, start + 20))
            try:
                row = next(_parse(lines, separator))
            except csv.Error:
                continue
            if columns.are_in(row):
                end = start + 1 + sum(cell.count("\n") for cell in row)
                header = columns.header(row, end, source)
                return separator, _allow_for_row_names(header, head[end : end + 20], separator)
            seen.append(row)
    if re.search(r"[\x01-\x08\x0e-\x19]", "".join(head[:10])):
        raise source.error("this is not a text table, a workbook or Parquet. Save it as CSV.")
    raise columns.not_found(seen, source)


def _allow_for_row_names(header: Header, below: list[str], separator: str) -> Header:
    """Shift the columns if R's `write.table` numbered the rows, for which it writes no name."""
    rows = [line.replace('"', "").split(separator) for line in below if line]
    # With commas, one cell too many may as well be a decimal comma.
    numbered = separator != "," and all(
        len(row) == header.width + 1
        and row[0].isdigit()
        and row[header.sequences[0] + 1].isalpha()
        and not row[header.sequences[0]].isalpha()
        for row in rows
    )
    if not (rows and numbered):
        return header
    return dataclasses.replace(
        header,
        width=header.width + 1,
        sequences=tuple(i + 1 for i in header.sequences),
        score=header.score + 1,
    )


def _check_size(path: Path, header: Header, source: Source) -> None:
    """Count the lines first, which is quick and takes no memory."""
    n_rows = -header.line
    with open_text(path) as text:
        while block := text.read(BLOCK_CHARACTERS):
            n_rows += block.count("\n")
            limits.check_rows(n_rows, source)


def _split(text: TextIO, separator: str, header: Header, source: Source) -> Iterator[pl.DataFrame]:
    """Yield blocks of records: the line on which each starts, and the list of its fields."""
    field = f'(?:[^"{separator}]*|"[^"{separator}]*")'
    quotes_are_idle = f"^{field}(?:[{separator}]{field})*$"
    first = header.line + 1
    while block := text.read(BLOCK_CHARACTERS):
        block = (block + text.readline()).removesuffix("\n")
        lines = pl.Series([block]).str.split("\n")[0]
        if '"' in block:
            if not lines.str.contains(quotes_are_idle).all():
                rest = itertools.chain((f"{line}\n" for line in lines), text)
                yield from _split_quoted(rest, first, separator, header, source)
                return
            lines = lines.str.replace_all('"', "", literal=True)
        numbers = pl.int_range(first, first + len(lines), eager=True)
        yield pl.DataFrame({"line": numbers, "fields": lines.str.split(separator)})
        first += len(lines)


def _split_quoted(
    lines: Iterable[str], first: int, separator: str, header: Header, source: Source
) -> Iterator[pl.DataFrame]:
    # Python 3.10's csv module refuses NUL.
    lines = (line.replace("\0", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    unclosed = 'a quote (") opens here and swallows the rows below. Close it or remove it.'
    starts: list[int] = []
    rows: list[list[str]] = []
    start = first
    try:
        for row in reader:
            following = first + reader.line_num
            if following > start + 1 and _swallows_rows(row, separator, header):
                raise source.error(unclosed, start)
            starts.append(start)
            rows.append(row)
            start = following
            if len(rows) == _RECORDS_PER_BLOCK:
                yield _records(starts, rows)
                starts, rows = [], []
    except csv.Error:
        raise source.error(unclosed, start) from None
    yield _records(starts, rows)


def _swallows_rows(row: list[str], separator: str, header: Header) -> bool:
    """Tell a stray quote from a note of several lines: the lines within it look like data."""
    for line in (line for cell in row for line in cell.split("\n")[1:]):
        fields = dict(enumerate(field.strip(' "') for field in line.split(separator)))
        sequence, score = fields.get(header.sequences[0], ""), fields.get(header.score, "")
        if sequence.isalnum() and re.fullmatch(r"[-+.,\deE]*\d", score):
            return True
    return False


def _records(lines: list[int], rows: list[list[str]]) -> pl.DataFrame:
    # polars takes one flat list far faster than many short ones. NUL is not in any field.
    fields = pl.Series(["\0".join(row) for row in rows], dtype=pl.String).str.split("\0")
    return pl.DataFrame({"line": pl.Series(lines, dtype=pl.Int64), "fields": fields})


def _field(position: int) -> pl.Expr:
    return _FIELDS.list.get(position, null_on_oob=True)


def _check_widths(records: pl.DataFrame, separator: str, header: Header, source: Source) -> None:
    """Refuse rows with more cells than the header: their columns may have shifted."""
    shifted = _FIELDS.list.slice(header.width).list.join("").str.strip_chars(PADDING) != ""
    if separator == ",":
        # The surplus cell is empty when a bare decimal comma pushes an empty last cell along.
        score = pl.concat_str(_field(header.score), _field(header.score + 1), separator=",")
        shifted |= score.str.contains(r"^\s*[+-]?\d+,\d+\s*$")
    wide = records.filter(_FIELDS.list.len() > header.width).filter(shifted)
    if len(wide):
        line, fields = wide.row(0)
        example = ", such as a decimal comma," if separator == "," else ""
        raise source.error(
            f"{len(fields)} cells under a header of {header.width}. Put any value that contains "
            f"{separator!r}{example} in double quotes, or give every column a name.",
            line,
        )


def _wanted_cells(records: pl.DataFrame, header: Header) -> pl.DataFrame:
    sequences = [_field(position) for position in header.sequences]
    return records.select(select_cells(LINE, sequences, _field(header.score)))
