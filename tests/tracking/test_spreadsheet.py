import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.tracking.spreadsheet import write_csv


def written(folder, *cells):
    write_csv(folder / "table.csv", ["column"] * len(cells), [cells])
    with (folder / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        _, row = csv.reader(file)
    return row


def test_text_that_a_spreadsheet_would_reinterpret_is_marked(tmp_path):
    formulas = ["=1+1", "+experiment=x", "-A", "@SUM(A1)", "\t=1", " =1"]
    numbers = ["0101", "1E5", ".5", "(1)", "$3", "50%", "TRUE", "NaN"]
    dates = ["MAR1", "SEPT2", "March 1", "dec-1", "1/2", "10:30"]
    texts = formulas + numbers + dates
    assert written(tmp_path, *texts) == [f"'{text}" for text in texts]


def test_ordinary_text_and_numbers_are_left_alone(tmp_path):
    cells = ["ACGT", "MARK1", "eval/l1", "[1, 6]", 'a "b",\nc', "", None, -3, 1e-5]
    assert written(tmp_path, *cells) == [*cells[:6], "", "-3", "1e-05"]


def test_the_header_is_text_too(tmp_path):
    write_csv(tmp_path / "table.csv", ["=A1", "seed"], [])
    assert (tmp_path / "table.csv").read_text() == "'=A1,seed\n"


@pytest.mark.parametrize(("text", "marked"), [("cafe", False), ("café", True)])
def test_only_a_file_beyond_ascii_has_a_byte_order_mark(tmp_path, text, marked):
    assert written(tmp_path, text) == [text]
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf") == marked


# Before Python 3.11 the csv module refuses NUL.
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_removing_one_apostrophe_gives_back_any_text(tmp_path_factory, text):
    (cell,) = written(tmp_path_factory.getbasetemp(), text)
    assert cell.removeprefix("'") == text
