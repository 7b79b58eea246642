import numpy as np
import pytest
import xlsxwriter

from launcher.envs.tables import read_table
from launcher.errors import ConfigError


@pytest.fixture
def path(tmp_path):
    """The name says nothing of the format, which the reader must tell from the content."""
    return tmp_path / "table.dat"


@pytest.fixture
def read(path):
    """Read a table given as text, bytes, or a dict of sheets, each a list of rows."""

    def read(content, sequence_column="sequence", score_column="score"):
        if isinstance(content, dict):
            with xlsxwriter.Workbook(path, {"default_date_format": "d-mmm"}) as book:
                for name, rows in content.items():
                    sheet = book.add_worksheet(name)
                    if name == "hidden":
                        sheet.hide()
                    for i, row in enumerate(rows):
                        sheet.write_row(i, 0, row)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, sequence_column, score_column)

    return read


@pytest.fixture
def refusal(read):
    """Return the message with which a table is refused."""

    def refusal(*args):
        with pytest.raises(ConfigError) as caught:
            read(*args)
        return str(caught.value)

    return refusal


@pytest.fixture
def look_up():
    def look_up(table, sequences, dtype=np.int64):
        tokens = np.zeros((len(sequences), max(table.lengths)), dtype=dtype)
        for row, sequence in zip(tokens, sequences, strict=True):
            row[: len(sequence)] = [table.alphabet.index(letter) + 1 for letter in sequence]
        return table.lookup(tokens).tolist()

    return look_up


@pytest.fixture
def holds(look_up):
    """Assert that a table holds exactly these scores."""

    def holds(table, expected):
        assert len(table.scores) == len(expected)
        assert look_up(table, list(expected)) == list(expected.values())

    return holds
