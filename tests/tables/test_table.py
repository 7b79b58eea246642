import itertools
import math
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from launcher.envs.tables import example_table, read_table
from support.runs import SIX6, needs_six6


def as_csv(scores):
    return "sequence,score\n" + "".join(f"{sequence},{score!r}\n" for sequence, score in scores)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize(
    ("alphabet", "longest"),
    # Dense slots, then each side of 2^63 (5^27 and 5^28), then far beyond it.
    [("01", 5), ("ACGT", 8), ("ACGT", 27), ("ACGT", 28), ("ACDEFGHIKLMNPQRSTVWY", 240)],
)
def test_lookup_agrees_with_a_dict(read, look_up, alphabet, longest, dtype):
    rng = random.Random(longest)
    words = ["".join(rng.choices(alphabet, k=rng.randint(1, longest))) for _ in range(60)]
    words += [alphabet[-1] * longest]
    scores = {word: rng.gauss(0, 1) for word in words}
    # Near misses at either end would collide under a truncated or overflowing key.
    queries = ["", *words, *(word[:-1] for word in words)]
    queries += [word[:-1] + letter for word in words for letter in alphabet[:2]]
    queries += [letter + word[1:] for word in words for letter in alphabet[:2]]

    table = pickle.loads(pickle.dumps(read(as_csv(scores.items()))))

    expected = [scores.get(query, math.nan) for query in queries]
    np.testing.assert_array_equal(look_up(table, queries, dtype), expected)
    assert look_up(table, []) == []
    assert table.scores.tolist() == [scores[word] for word in sorted(scores)]


def test_lookup_refuses_the_wrong_width():
    with pytest.raises(ValueError, match=r"shape \(n, 6\)"):
        example_table().lookup(np.ones((3, 5), dtype=int))


def test_coverage_counts_only_the_lengths_in_the_table(read):
    table = read("sequence,score\nc,1\nACA,2\nCCC,3\n")
    assert (table.alphabet, table.lengths, table.coverage) == ("AC", (1, 3), 3 / (2 + 8))
    assert table.describe() == "3 sequences of lengths 1, 3 over AC, covering 30% of the space"


def test_a_space_too_large_for_a_float_is_described(read):
    table = read(as_csv([("ACGT" * 500, 1), ("TGCA" * 500, 2)]))
    assert "under 0.0001%" in table.describe()


def test_the_digest_follows_the_content(read):
    tables = [
        [("AC", 1), ("CA", 0.0)],
        [("AC", 0), ("CA", 1)],
        [("AG", 1), ("GA", 0)],
        [("AC", 1), ("CC", 0)],
        [("AC", 1 + 2**-52), ("CA", 0)],
    ]
    digests = [read(as_csv(table)).digest for table in tables]
    assert len(set(digests)) == len(tables)
    assert read(as_csv([("ca", -0.0), ("AC", 1), ("AC", 1)])).digest == digests[0]


@pytest.mark.parametrize("seed", range(5))
def test_repeats_take_their_mean_whatever_the_row_order(read, look_up, seed):
    rng = random.Random(seed)
    measured = {word: [rng.gauss(0, 1) for _ in range(rng.randint(1, 9))] for word in "ACGT"}
    measured["AA"] = [0.1] * 3
    rows = [(word, score) for word, scores in measured.items() for score in scores]

    table = read(as_csv(rows))

    means = [math.fsum(scores) / len(scores) for scores in measured.values()]
    assert look_up(table, measured) == pytest.approx(means, abs=1e-14)
    assert look_up(table, ["AA"]) == [0.1]
    assert read(as_csv(rng.sample(rows, len(rows)))).digest == table.digest


def test_the_example_is_complete_and_has_four_peaks(look_up):
    table = example_table()
    words = ["".join(letters) for letters in itertools.product("ACGT", repeat=6)]
    score = dict(zip(words, look_up(table, words), strict=True))

    def neighbours(word):
        return {word[:i] + letter + word[i + 1 :] for i in range(6) for letter in "ACGT"} - {word}

    peaks = {word for word in words if all(score[word] > score[n] for n in neighbours(word))}
    assert peaks == {"TATAAT", "CACGTG", "GGGCGC", "ATTTCA"}
    assert (table.coverage, table.warnings) == (1, ())


@needs_six6
def test_six6_gives_its_known_partition_function():
    table = read_table(SIX6, "8-mer", "E-score")
    scaled = (table.scores - table.scores.min()) / np.ptp(table.scores)
    assert math.log(np.maximum(scaled**3, 0.001).sum()) == pytest.approx(9.1596, abs=1e-4)
    assert (len(table.scores), table.warnings) == (4**8, ())


def test_reading_tables_needs_neither_torch_nor_pyarrow():
    check = "import sys, launcher.envs.tables; assert not {'torch', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
