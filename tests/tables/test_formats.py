"""Every way of saving one table gives that table."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import random

import polars as pl
import pytest
import xlsxwriter

from launcher.envs.tables import delimited, read_table

SCORES = {"NA": 0.25, "NAN": -1.5, "INF": 1234.5, "MEAN": 1e-20, "KLMEW": 0.123456789012345}
ROWS = [["sequence", "score"], *map(list, SCORES.items())]
CSV = "".join(f"{sequence},{score}\n" for sequence, score in ROWS)
HEADER, *LINES = CSV.splitlines(keepends=True)
BODY = "".join(LINES)
EUROPEAN = CSV.replace(",", ";").replace(".", ",")


def parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


PARQUET = parquet(Score=list(SCORES.values()), Sequence=list(SCORES))

SAVED = {
    "clean": CSV,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands commas": CSV.replace("1234.5", '"1,234.5"'),
    "windows-1252": EUROPEAN.replace("1234,", "1\u00a0234,").encode("cp1252"),
    "sep line": "sep=;\n" + EUROPEAN,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last line end": CSV.strip(),
    **{
        encoding: CSV.encode(encoding)
        for encoding in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    },
    "title": '"Plate 3, 5 inch; sequence\n,\n# score\n' + CSV,
    "commented header": "# " + CSV,
    "code fence": f"```csv\n{CSV}```\n",
    "empty rows": CSV.replace("\n", "\n\n , \n"),
    "spaces": CSV.replace(",", " \u00a0, ").replace("\n", "\u200b \n"),
    "letter case": CSV.swapcase(),
    "row order": HEADER + "".join(reversed(LINES)),
    "quotes": "".join(f'"{sequence}","{score}"\n' for sequence, score in ROWS),
    "spaces round quotes": "".join(f'"{sequence}" , "{score}"\n' for sequence, score in ROWS),
    "trailing commas": HEADER + BODY.replace("\n", ",,\n"),
    "inch marks": "sequence,score,note\n" + BODY.replace("\n", ',5" dish\n'),
    "line break in header": 'sequence,score,"see\nbelow"\n' + BODY,
    "units": HEADER + "(N to C),nM\n" + BODY,
    "total": CSV + "Total,1233.37\n",
    "unlabelled total": CSV + ",1233.37\n",
    "footnote": CSV + "\nMeasured twice, in May\n",
    "joined files": HEADER + HEADER.join(LINES),
    "R row names": '"sequence"\t"score"\n'
    + "".join(f'"{i}"\t"{word}"\t{score}\n' for i, (word, score) in enumerate(SCORES.items())),
    "gzip": gzip.compress(CSV.encode("utf-16")),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "parquet": PARQUET,
    "gzipped parquet": gzip.compress(PARQUET),
    "parquet of text": parquet(
        sequence=pl.Series(list(SCORES), dtype=pl.Categorical),
        score=list(map(str, SCORES.values())),
    ),
    "xlsx": {"data": ROWS},
    "xlsx offset": {"data": [[], ["Title"], *([None, *row] for row in ROWS)]},
    "xlsx among sheets": {"notes": [["score"]], "empty": [], "hidden": ROWS[:3], "data": ROWS},
    "xlsx text among numbers": {"data": [ROWS[0], ["NA", "0,25"], *ROWS[2:]]},
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, holds, content):
    table = read(content)
    holds(table, SCORES)
    assert table.digest == read(CSV).digest


@pytest.mark.parametrize("seed", range(30))
def test_random_dialects_keep_their_values_and_line_numbers(read, holds, monkeypatch, seed):
    rng = random.Random(seed)
    # Small blocks put the change from one parser to the other at a random place.
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", rng.choice([40, 200, 10_000]))
    scores = {"".join(rng.choices("ACGT", k=7)): rng.gauss(0, 100) for _ in range(12)}
    notes = ["", "ok", "é"] * 5 + ['a "good" one', "x,y;z\tw", "two\nlines"]
    mark, order = rng.choice("......,,"), rng.sample(range(3), 3)
    rows = [["Sequence", "SCORE", "note"]]
    rows += [[word, repr(x).replace(".", mark), rng.choice(notes)] for word, x in scores.items()]
    rows.insert(rng.randint(1, len(rows)), ["CCC", "", "unscored"])
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    writer.writerows([row[i] for i in order] for row in rows)

    table = read(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))

    holds(table, scores)
    line = text.getvalue().split("unscored")[0].count("\n") + 1
    (warning,) = table.warnings
    assert warning.endswith(f"skipped 1 row with no score (line {line}).")


def test_float32_parquet_reads_as_its_decimals(read, holds):
    content = parquet(sequence=["A", "C"], score=pl.Series([0.1, 0.7], dtype=pl.Float32))
    holds(read(content), {"A": 0.1, "C": 0.7})


def test_a_workbook_may_hold_charts_formulas_and_errors(path, holds):
    with xlsxwriter.Workbook(path) as book:
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=data!$B$2:$B$4"})
        book.add_chartsheet().set_chart(chart)
        sheet = book.add_worksheet("data")
        sheet.write_column("A1", ["sequence", "A", "C", "G"])
        sheet.write_column("B1", ["score", 1])
        sheet.write_formula("B3", "=B2/4", value=0.25)
        sheet.write_formula("B4", "=B2/0", value="#DIV/0!")
    table = read_table(path, "sequence", "score")
    holds(table, {"A": 1, "C": 0.25})
    assert "no score (row 4)" in table.warnings[0]


DAMAGED = {
    "empty": (b"", "is empty"),
    "image": (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x01\x02", "not a text table"),
    "cut gzip": (gzip.compress(CSV.encode())[:-12], "damaged"),
    "cut parquet": (PARQUET[:-30], "not readable Parquet"),
    "cut workbook": (b"PK\x03\x04" + bytes(40), "not a readable workbook"),
    "empty workbook": ({"data": []}, "every visible sheet is empty"),
    "two sheets": ({"a": ROWS, "b": ROWS}, "sheets 'a' and 'b' both"),
    "date": ({"a": [[], *ROWS, ["A", datetime.date(2024, 5, 1)]]}, "row 8: the score '2024-05-01"),
    "boolean": ({"a": [*ROWS, ["A", True]]}, "row 7: the score 'true'"),
    "bits as numbers": ({"a": [*ROWS, [101, 1]]}, "row 7: the sequence is stored as a number"),
    "parquet integers": (parquet(sequence=[1, 10], score=[1, 2]), "holds Int64"),
    "parquet lists": (parquet(sequence=["A"], score=[[1, 2]]), "holds List"),
    "parquet columns": (parquet(sequence=["A"], scores=[1]), "Did you mean scores?"),
}


@pytest.mark.parametrize(("content", "cause"), DAMAGED.values(), ids=DAMAGED)
def test_an_unusable_file_is_refused_with_its_name_and_the_cause(refusal, content, cause):
    message = refusal(content)
    assert "table.dat" in message
    assert cause in message
