from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.config.roles import ReplayConfig
from launcher.distributed.channel import pack, unpack
from launcher.distributed.wire import decode, encode
from launcher.errors import LauncherError
from launcher.replay.buffer import Buffer, from_state
from support.trajectories import assert_whole, walks


def filled(config, *batches, number=0, count=1):
    buffer = Buffer(config, 0, number, count)
    for batch in batches:
        buffer.add(batch, batch.log_rewards > 0)
    return buffer


def held(buffer):
    contents = from_state(buffer.state())
    if contents is None:
        return []
    assert_whole(contents)
    return sorted(contents.indices.tolist())


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 15), st.randoms())
def test_fifo_keeps_the_newest_and_prioritized_the_best(sizes, capacity, random):
    rewards = random.sample(range(1, 1000), sum(sizes))
    starts = np.cumsum([0, *sizes])
    batches = [walks(a, rewards[a:b]) for a, b in pairwise(starts)]
    everything = range(len(rewards))
    assert held(filled(ReplayConfig("fifo", capacity), *batches)) == list(everything[-capacity:])
    best = sorted(sorted(everything, key=rewards.__getitem__)[-capacity:])
    assert held(filled(ReplayConfig("prioritized", capacity), *batches)) == best


def test_diverse_keeps_the_best_of_each_neighbourhood():
    config = ReplayConfig("diverse", capacity=3, min_distance=3)
    first = walks(0, [5, 4, 3, 1], [[0, 0], [1, 1], [4, 0], [9, 9]])
    buffer = filled(config, first)
    assert held(buffer) == [0, 2, 3]  # 1 is too near 0
    buffer.add(walks(4, [2, 0.5], [[20, 0], [30, 0]]), np.zeros(2, bool))
    assert held(buffer) == [0, 2, 4]  # 4 pushes out the worst; 5 is worse still
    buffer.add(walks(6, [4.5], [[2, 0]]), np.zeros(1, bool))
    assert held(buffer) == [0, 2, 4]  # near both 0 and 2, and it beats only one of them
    buffer.add(walks(7, [6], [[2, 0]]), np.zeros(1, bool))
    assert held(buffer) == [4, 7]


@pytest.mark.parametrize(("distance", "kept"), [("l1", 2), ("l2", 1), ("hamming", 1)])
def test_distances(distance, kept):
    config = ReplayConfig("diverse", distance=distance, min_distance=6)
    assert len(held(filled(config, walks(0, [2, 1], [[0, 0], [3, 4]])))) == kept


@pytest.mark.parametrize(
    ("draw", "shares"), [("uniform", [1 / 3] * 3), ("reward", [0.1, 0.2, 0.7])]
)
def test_draws_keep_their_actions_and_rewards(draw, shares):
    drawn = filled(ReplayConfig("fifo", draw=draw), walks(0, [1, 2, 7])).draw(20_000, label=3)
    assert_whole(drawn)
    np.testing.assert_allclose(np.exp(drawn.log_rewards), np.array([1, 2, 7])[drawn.indices])
    np.testing.assert_allclose(np.bincount(drawn.indices) / 20_000, shares, atol=0.012)


def test_novelty_counts_modes_that_the_buffer_has_not_seen():
    buffer = Buffer(ReplayConfig("fifo", capacity=1), seed=0)
    assert buffer.add(walks(0, [1] * 3, [[1, 1], [1, 1], [2, 2]]), np.array([1, 1, 0], bool)) == 1
    assert buffer.add(walks(3, [1] * 2, [[1, 1], [2, 2]]), np.array([1, 1], bool)) == 1


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from(["fifo", "prioritized", "diverse"]))
def test_contents_come_back_whole_in_another_number_of_buffers(before, after, name):
    config = ReplayConfig(name, capacity=23)
    old = [
        filled(config, walks(30 * n, range(2, 32)), number=n, count=before) for n in range(before)
    ]
    states = decode(encode([buffer.state() for buffer in old]))
    new = [Buffer(config, 0, n, after) for n in range(after)]
    for buffer in new:
        buffer.load(states)
    contents = sorted(index for buffer in new for index in held(buffer))
    assert contents == sorted(index for buffer in old for index in held(buffer))
    assert len(contents) == 23


def test_messages_hold_typed_arrays_and_nothing_else():
    arrays = [np.array([True]), *walks(0, [1, 2, 3]), np.ones((2, 3), np.float32)]
    for sent, received in zip(arrays, unpack(pack(arrays)), strict=True):
        np.testing.assert_array_equal(received, sent, strict=True)
    with pytest.raises(LauncherError, match="malformed"):
        unpack(pack(arrays)[:-9])
