"""Scores from text. The decimal mark is decided for the whole column, never cell by cell."""

import polars as pl

from launcher.envs.tables.cells import SCORE, TEXT, Source, quote

_NO_SCORE = [
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "missing", "\\n"),
    *("nd", "n.d.", "n/d", ".", "?", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"),
]
# Such as #N/A, #DIV/0! and their translations. A row of hashes is a number that did not fit.
_SPREADSHEET_ERROR = r"^#[\p{L}¡¿][\p{L}\d/!?]*$"

# Not NFKC, which would read 10² as 102.
_PLAIN_FORMS = {
    **{chr(0xFEE0 + ord(plain)): plain for plain in "0123456789+-.,%"},
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"),
    **dict.fromkeys("\u00a0\u2009\u202f'\N{RIGHT SINGLE QUOTATION MARK}", " "),
}
_THOUSANDS_MARK = {".": ",", ",": "."}
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

_DIGITS = pl.col("digits")


def _number(decimal_mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[ {_THOUSANDS_MARK[decimal_mark]}][0-9]{{3}})+"
    fraction = rf"[{decimal_mark}][0-9]"
    return rf"^[+-]?(?:(?:[0-9]+|{grouped})(?:{fraction}*)?|{fraction}+)(?:[eE][+-]?[0-9]+)?$"


def is_missing(text: pl.Expr) -> pl.Expr:
    marked = text.str.to_lowercase().is_in(_NO_SCORE) | text.str.contains(_SPREADSHEET_ERROR)
    return text.is_null() | marked


def parse_scores(cells: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Fill in each score from its text. A row that has none gets null or NaN."""
    plain = cells["text"].cast(pl.Float64, strict=False)
    unusual = cells.filter(plain.is_null()).filter(~is_missing(TEXT))
    parsed = _parse_local(cells, source) if len(unusual) or source.semicolons else plain
    cells = cells.with_columns(SCORE.fill_null(parsed)).drop("text")
    infinite = cells.filter(SCORE.is_infinite())
    if len(infinite):
        raise source.error(
            "the score is infinite, so the others cannot be scaled. "
            "Put a finite number there, or leave the cell empty.",
            infinite["line"][0],
        )
    return cells


def _parse_local(cells: pl.DataFrame, source: Source) -> pl.Series:
    """Read decimal commas, thousands marks, percentages and accountants' negatives."""
    plain_text = TEXT.str.replace_many(list(_PLAIN_FORMS), list(_PLAIN_FORMS.values()))
    column = cells.select("line", "text", digits=pl.when(~is_missing(TEXT)).then(plain_text))
    column = _expand_percentages(_move_signs(column, source), source)
    column = column.with_columns(
        point=_DIGITS.str.contains(_number(".")), comma=_DIGITS.str.contains(_number(","))
    )
    if bad := _first(column, ~pl.col("point") & ~pl.col("comma")):
        raise source.error(
            f"the score {quote(bad[1])} is not a finite number. Correct it, or leave the cell "
            "empty; if this column does not hold the scores, set env.score_column.",
            bad[0],
        )
    mark = _decimal_mark(column, source)
    digits = _DIGITS.str.replace_many([" ", _THOUSANDS_MARK[mark], mark], ["", "", "."])
    return column.select(digits.cast(pl.Float64)).to_series()


def _move_signs(column: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Rewrite 0.5- and (0.5) as -0.5."""
    column = column.with_columns(_DIGITS.str.replace(r"^([0-9].*)-$", "-${1}"))
    in_brackets = r"^\(([0-9].*)\)$"
    bracketed = _first(column, _DIGITS.str.contains(in_brackets))
    # Beside minus signs, brackets mean something else, such as an uncertain reading.
    if not bracketed or _first(column, _DIGITS.str.starts_with("-")):
        return column
    line, text = bracketed
    source.warn(f"read scores in brackets as negative, such as {text} ({source.unit} {line}).")
    return column.with_columns(_DIGITS.str.replace(in_brackets, "-${1}"))


def _expand_percentages(column: pl.DataFrame, source: Source) -> pl.DataFrame:
    is_percentage = _DIGITS.str.ends_with("%")
    if not (percentage := _first(column, is_percentage)):
        return column
    if bare := _first(column, ~is_percentage):
        raise source.error(
            f"the score {quote(percentage[1])} is a percentage, but {quote(bare[1])} on "
            f"{source.unit} {bare[0]} is not. Write all the scores the same way.",
            percentage[0],
        )
    # Unlike a division, an exponent gives the very float that the plain number would.
    return column.with_columns(_DIGITS.str.replace(" ?%$", "e-2"))


def _decimal_mark(column: pl.DataFrame, source: Source) -> str:
    """Return the column's decimal mark, or refuse where a cell could be read in two ways."""
    point, comma = _first(column, ~pl.col("comma")), _first(column, ~pl.col("point"))
    if point and comma:
        (first_line, first), (line, second) = sorted([point, comma])
        raise source.error(
            f"the score {quote(second)} has a different decimal mark from {quote(first)} on "
            f"{source.unit} {first_line}. Write all the scores the same way.",
            line,
        )
    has_comma = _DIGITS.str.contains(",", literal=True)
    mark = "," if comma or (not point and _first(column, has_comma)) else "."

    either_way = _DIGITS.str.contains(_EITHER_WAY)
    with_other_mark = _DIGITS.str.contains(_THOUSANDS_MARK[mark], literal=True)
    if point or comma:
        # 1.234 among decimal commas is a thousand only if another cell surely groups digits so.
        doubtful = None if _first(column, with_other_mark & ~either_way) else with_other_mark
    elif _first(column, ~either_way | with_other_mark):
        # Beside whole numbers, such as 987, it may well be a count.
        doubtful = either_way if source.semicolons else has_comma
    else:
        # Three decimals throughout. Semicolons are how decimal-comma locales save CSV.
        doubtful = None if source.semicolons else has_comma
    if doubtful is not None and (cell := _first(column, doubtful & either_way)):
        line, text = cell
        whole = text.replace(",", "").replace(".", "")
        raise source.error(
            f"the score {quote(text)} may mean {text.replace(',', '.')} or {whole}. Save the "
            "scores with no thousands marks and with four or more decimals, or as xlsx.",
            line,
        )
    return mark


def _first(column: pl.DataFrame, condition: pl.Expr) -> tuple[int, str] | None:
    """Return the line and text of the first cell that meets `condition`."""
    position = column.select(pl.arg_where(condition).first()).item()
    return None if position is None else (column["line"][position], column["text"][position])
