"""Keyed randomness: each draw is a function of (seed, stream, index, step) and of nothing else.

No generator carries state from one draw to the next, so a trajectory comes out the same whichever
rank or micro-batch it lands in, and a checkpoint needs no generator state.
"""

import hashlib
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)


class Stream(Enum):
    """Independent uses of one seed. The values are hashed: changing one changes users' results."""

    WEIGHTS = "weights"
    ACTIONS = "actions"
    EXPLORATION = "exploration"
    RESETS = "resets"
    REPLAY = "replay"
    SHUFFLING = "shuffling"
    EVALUATION = "evaluation"
    SAMPLING = "sampling"


def key(seed: int, stream: Stream, *labels: int | str) -> int:
    """Return the 63-bit key of a stream, or of the sub-stream that `labels` name.

    It also serves to seed a library's own generator.
    """
    name = "/".join(map(str, (seed, stream.value, *labels)))
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little") >> 1


def uniform(stream_key: int, index: ArrayLike, step: ArrayLike = 0) -> NDArray[np.float64]:
    """Return draws in [0, 1), broadcast over trajectory indices and time steps."""
    indices, steps = (np.asarray(x).astype(np.uint64) for x in (index, step))
    with np.errstate(over="ignore"):
        return np.asarray(hash_to_unit(np.uint64(stream_key), indices, steps))


def hash_to_unit(stream_key: Any, index: Any, step: Any) -> Any:
    """Two rounds of SplitMix64 over uint64 values. Compiled rollouts run this same function."""
    state = stream_key
    for counter in (index, step):
        state = state + (counter + np.uint64(1)) * _GOLDEN
        state = (state ^ (state >> np.uint64(30))) * _MIX_1
        state = (state ^ (state >> np.uint64(27))) * _MIX_2
        state = state ^ (state >> np.uint64(31))
    return (state >> np.uint64(11)) * 2.0**-53
