import pytest

from launcher.envs.tables import limits, read_table
from launcher.errors import ConfigError

HEADER = "sequence,score\n"


@pytest.mark.parametrize("second", ["kmer", "KMER ", "kmer.1", "kmer_duplicated_0"])
def test_every_column_with_the_name_holds_sequences(read, holds, second):
    table = read(f"kmer,{second},score\nAC,GT,1\nAT,at,2\n,CC,3\n", "kmer")
    holds(table, {"AC": 1, "GT": 1, "AT": 2, "CC": 3})
    assert not any("mean" in warning for warning in table.warnings)


def test_a_palindrome_counts_once_in_a_mean(read, holds):
    table = read("sequence,sequence,score\nAT,AT,1\nAT,,4\nCG,CG,0\n")
    holds(table, {"AT": 2.5, "CG": 0})
    assert "1 sequence measured more than once, such as 'AT' (lines 2, 3)" in table.warnings[0]


def test_exact_case_chooses_between_score_columns(read, holds):
    holds(read("sequence,Score,score\nA,1,3\nC,2,4\n"), {"A": 3, "C": 4})


def test_bit_strings_keep_their_leading_zeros(read, holds):
    holds(read(HEADER + "001,1\n01,2\n1,3\n"), {"001": 1, "01": 2, "1": 3})


def test_a_summary_word_is_a_peptide_unless_it_summarises(read, holds, refusal):
    holds(read(HEADER + "NAME,1\nMANE,3\nMEAN,7\n"), {"NAME": 1, "MANE": 3, "MEAN": 7})
    holds(read(HEADER + "NAMES,1\nMANES,3\nMean,2\n"), {"NAMES": 1, "MANES": 3})
    assert "line 4: 'MEAN' may be a sequence" in refusal(HEADER + "NAME,1\nMANE,3\nMean,2\n")


def test_a_label_among_dna_is_pointed_out(read):
    table = read(HEADER + "WT,0\n" + "".join(f"{'A' * n},{n}\n" for n in range(1, 30)))
    assert "such as 'WT' (line 2)" in table.warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER, "no sequences below the header"),
        (HEADER + "A,1\nA,3\nC,2\n", "every sequence has the score 2"),
        (HEADER + "A,1\n,2\nC,3\n", "line 3: the score 2 has no sequence"),
        (HEADER + "A,1\nC,2\nAC GT,3\n", "line 4: the sequence 'AC GT' contains ' '"),
        (HEADER + "A\u0421,1\nC,2\nG,3\n", r"contains '\u0421'"),
        (HEADER + "A,1\n--,2\n", "line 3: the sequence '--' has no letters"),
        (HEADER + "A,1\nC,0,5\n", "line 3: 3 cells under a header of 2"),
        ("sequence,score,note\nA,1,\nC,0,5,\n", "line 3: 4 cells under a header of 3"),
        ('sequence,score,note\nA,1,"\nC,2,\nG,3,"\nT,4,\n', 'line 2: a quote (") opens here'),
        ('sequence,score,note\nA,1,\nC,2,"odd\nG,3,\n', 'line 3: a quote (") opens here'),
        ("Title\nsequence,score,score\nA,1,2\n", "line 2: columns 2 and 3 are both named"),
        ("Title\nsequence;E-score\nA;1\n", "Did you mean E-score?"),
        ("Title\npeptide\tscore\nA\t1\n", "env.sequence_column: "),
        ("ACG,0.5\nCGT,0.7\n", "add a header"),
        ("sequence score\nA 1\n", "commas, semicolons or tabs"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(refusal, content, cause):
    assert cause in refusal(content)


def test_the_two_columns_need_distinct_names(refusal):
    assert "are both" in refusal(HEADER, "score", "Score")
    assert "env.score_column is empty" in refusal(HEADER, "sequence", " ")


def test_a_wrong_path_is_refused(path):
    path.touch()
    with pytest.raises(ConfigError, match=r"env\.table: there is no file .* mean table\.dat\?"):
        read_table(path.with_name("tabel.dat"), "sequence", "score")
    with pytest.raises(ConfigError, match="is a folder"):
        read_table(path.parent, "sequence", "score")


def test_too_many_rows_are_refused_before_any_is_parsed(read, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert len(read(HEADER + "A,1\nC,2\n").scores) == 2
    assert "limit of 2 rows" in refusal(HEADER + "A,1,too,wide\nC,2\nG,3\n")


def test_one_long_sequence_counts_for_every_row(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LETTERS", 20)
    assert "3 sequences, the longest with 8 letters" in refusal(HEADER + "A,1\nC,2\nACGTACGT,3\n")
