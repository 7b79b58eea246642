import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.batching.search import Trial, find_micro_batch_size
from launcher.errors import LauncherError


def search(peak_of, largest=10_000, limit=1000, recoverable=True):
    """Return the size found, and the sizes that were really run."""
    ran = []

    def probe(size):
        ran.append(size)
        return Trial(size, peak_of(size))

    return find_micro_batch_size(probe, largest=largest, limit=limit, recoverable=recoverable), ran


def test_out_of_memory_on_the_first_trial():
    with pytest.raises(LauncherError, match=r"one trajectory does not fit.*runs out of memory"):
        search(lambda size: None)


def test_one_trajectory_over_the_limit():
    with pytest.raises(LauncherError, match=r"takes 950 MiB.*90% of 1000 MiB"):
        search(lambda size: 950 * 2**20, limit=1000 * 2**20)


def test_out_of_memory_on_the_second_trial():
    assert search(lambda size: 10 if size == 1 else None) == (1, [1, 2])


def test_out_of_memory_on_a_later_trial():
    assert search(lambda size: 10 if size <= 11 else None) == (11, [1, 2, 4, 8, 16, 12, 10, 11])


def test_it_keeps_a_tenth_free():
    assert search(lambda size: 100 + 40 * size)[0] == 20  # 900 of 1000


def test_it_stops_at_the_largest_share():
    assert search(lambda size: 1, largest=11) == (11, [1, 2, 4, 8, 11])


@given(st.integers(0, 800_000), st.integers(1, 50_000), st.integers(1, 10**6), st.booleans())
def test_it_finds_nearly_the_largest_safe_size(base, slope, largest, recoverable):
    best = min(largest, (900_000 - base) // slope)
    found, ran = search(lambda size: base + slope * size, largest, 10**6, recoverable)
    assert 0.97 * best <= found <= best
    assert found in ran
    if not recoverable:
        assert max(ran) <= max(best, 2), "a CPU trial went past the limit"
