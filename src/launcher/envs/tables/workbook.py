"""Cells from a spreadsheet."""

import itertools
from typing import Literal

import fastexcel
import polars as pl

from launcher.envs.tables.cells import LINE, Source, quote, select_cells
from launcher.envs.tables.header import ROWS_SEARCHED, Columns, Header, Row


def read_workbook(content: bytes, columns: Columns, source: Source) -> pl.DataFrame:
    try:
        book = fastexcel.read_excel(content)
        name, text, line = _find_sheet(book, columns, source)
        source.name, source.unit = f"{source.name}, sheet {quote(name)}", "row"
        header = columns.header(text.row(line - 1), line, source)
        # fastexcel gives one type per column and load. As text it rounds numbers to nine
        # decimals, as floats it also parses text, and as booleans only true numbers survive.
        floats = _load(book, name, "float").to_polars()
        flags = _load(book, name, "boolean").to_polars()
    except fastexcel.FastExcelError as error:
        raise source.error(
            f"this is not a readable workbook ({str(error).splitlines()[0]}). If it is a zip "
            "archive, unpack it; if it has a password or is damaged, save it again as xlsx or CSV."
        ) from None
    return _wanted_cells(text, floats, flags, header, source)


def _load(
    book: fastexcel.ExcelReader, name: str, dtype: Literal["string", "float", "boolean"]
) -> fastexcel.ExcelSheet:
    # skip_rows=0 keeps leading empty rows, so that row numbers are the spreadsheet's own.
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _find_sheet(
    book: fastexcel.ExcelReader, columns: Columns, source: Source
) -> tuple[str, pl.DataFrame, int]:
    """Return the name, text and header row of the one visible sheet with both columns."""
    found = []
    seen: list[Row] = []
    for name in book.sheet_names:
        sheet = _load(book, name, "string")
        if sheet.visible != "visible" or not sheet.width:
            continue
        text = sheet.to_polars()
        for line, row in enumerate(itertools.islice(text.iter_rows(), ROWS_SEARCHED), start=1):
            if columns.are_in(row):
                found.append((name, text, line))
                break
            seen.append(row)
    if not found and not any(map(any, seen)):
        raise source.error("every visible sheet is empty. Unhide or add the one with the table.")
    if not found:
        raise columns.not_found(seen, source)
    if len(found) > 1:
        raise source.error(
            f"sheets {quote(found[0][0])} and {quote(found[1][0])} both have the columns. "
            "Hide or delete the one that you do not want."
        )
    return found[0]


def _wanted_cells(
    text: pl.DataFrame, floats: pl.DataFrame, flags: pl.DataFrame, header: Header, source: Source
) -> pl.DataFrame:
    def written(position: int) -> pl.Expr:
        return pl.lit(text.to_series(position))

    def is_number(position: int) -> pl.Expr:
        return pl.lit(flags.to_series(position)).is_not_null() & ~written(position).is_in(
            ["true", "false"]
        )

    lines = text.with_row_index("line", offset=1)
    for position in header.sequences:
        numeric = lines.filter(is_number(position), LINE.gt(header.line))
        if len(numeric):
            raise source.error(
                "the sequence is stored as a number, so any leading zeros are lost. "
                "Format the column as text and enter the sequences again.",
                numeric["line"][0],
            )
    cells = select_cells(
        LINE,
        [written(position) for position in header.sequences],
        text=pl.when(~is_number(header.score)).then(written(header.score)),
        score=pl.when(is_number(header.score)).then(pl.lit(floats.to_series(header.score))),
    )
    return lines.select(cells).filter(LINE.gt(header.line))
