import pytest


def column(cells, separator):
    rows = zip(["sequence", *"ACGT"], ["score", *cells], strict=False)
    return "".join(f'{sequence}{separator}"{cell}"\n' for sequence, cell in rows)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.234", "987"], ",", [1.234, 987]),
        (["1.234", "2.345"], ";", [1.234, 2.345]),
        (["1,234", "2,345"], ";", [1.234, 2.345]),
        (["1,234", "0,345", "7"], "\t", [1.234, 0.345, 7]),
        (["1,234", "1,234,567"], ",", [1234, 1234567]),
        (["1.234", "2.345,5"], ";", [1234, 2345.5]),
        (["1'234.5", "1 000"], ",", [1234.5, 1000]),
        (["1,5E-03", ",5", "+2"], ";", [0.0015, 0.5, 2]),
        (["\N{MINUS SIGN}1.5", "\uff10\uff0e\uff15"], ",", [-1.5, 0.5]),
        (["12.3%", "7 %"], ",", [0.123, 0.07]),
        (["(0.5)", "0.25"], ",", [-0.5, 0.25]),
        (["0.5-", "0.25"], ",", [-0.5, 0.25]),
    ],
)
def test_the_whole_column_decides_how_a_number_reads(read, cells, separator, expected):
    assert read(column(cells, separator)).scores.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "separator", "cause"),
    [
        (["987", "1,234"], ",", "line 3: the score '1,234' may mean 1.234 or 1234"),
        (["2,345", "1,234"], "\t", "line 2: the score '2,345' may mean"),
        (["987", "1.234"], ";", "line 3: the score '1.234' may mean"),
        (["0,5", "1.234"], ";", "line 3: the score '1.234' may mean"),
        (["0.5", "1,234"], "\t", "line 3: the score '1,234' may mean"),
        (["0.5", "1", "0,7"], ";", "line 4: the score '0,7' has a different decimal mark"),
        (["12", "12%"], ",", "line 3: the score '12%' is a percentage, but '12' on line 2"),
        (["-1", "(2)"], ",", "line 3: the score '(2)' is not"),
        (["1", "<0.01"], ",", "line 3: the score '<0.01' is not"),
        (["1", "10²"], ",", "line 3: the score '10²' is not"),
        (["1", "####"], ",", "line 3: the score '####' is not"),
        (["1", "01.05.2024"], ";", "line 3: the score '01.05.2024' is not"),
        (["1", "-inf"], ",", "line 3: the score is infinite"),
        (["1", "1e999"], ",", "line 3: the score is infinite"),
        (["1e308", "-1e308"], ",", "overflows"),
        (["2", "2.0"], ",", "every sequence has the score 2"),
        (["", "NA"], ",", "no row has a score"),
    ],
)
def test_a_doubtful_score_is_refused(refusal, cells, separator, cause):
    assert cause in refusal(column(cells, separator))


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "-", "#DIV/0!", "#NV"])
def test_a_row_with_no_score_is_skipped_and_counted(read, holds, cell, separator):
    table = read(column(["1", cell, cell, "2"], separator))
    holds(table, {"A": 1, "T": 2})
    assert table.alphabet == "AT"
    assert table.warnings[0].endswith("skipped 2 rows with no score (lines 3, 4).")
