"""From rows of tokens to scores, by the fastest exact method that the size of the space allows.

Keys order rows as a dictionary orders words, so sorted sequences give sorted keys.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.integer[Any]]
Scores = NDArray[np.float64]

# 32 MB of scores, which covers DNA up to 9 bases and peptides up to 5 residues.
MAX_DENSE_SLOTS = 2**22


class Index(Protocol):
    def lookup(self, tokens: Tokens) -> Scores: ...


def build_index(tokens: Tokens, scores: Scores, n_letters: int) -> Index:
    """Index distinct rows of `tokens`, which are in dictionary order."""
    base, width = n_letters + 1, tokens.shape[1]
    if base**width <= MAX_DENSE_SLOTS:
        return DenseIndex(tokens, scores, NumberKeys(base, width))
    return SortedIndex(
        tokens, scores, NumberKeys(base, width) if base**width < 2**63 else ByteKeys()
    )


class NumberKeys:
    """Reads each row as the digits of one 64-bit number."""

    def __init__(self, base: int, width: int) -> None:
        self.count = base**width
        self._places = base ** np.arange(width - 1, -1, -1, dtype=np.int64)

    def __call__(self, tokens: Tokens) -> NDArray[np.int64]:
        # Unlike matmul, einsum widens small integers through a buffer, not in a full-size copy.
        return np.einsum("ij,j->i", tokens, self._places, dtype=np.int64, casting="same_kind")


class ByteKeys:
    """Reads each row as a byte string, which cannot overflow or collide."""

    def __call__(self, tokens: Tokens) -> NDArray[np.bytes_]:
        return np.ascontiguousarray(tokens, dtype=np.uint8).view(f"S{tokens.shape[1]}").ravel()


class DenseIndex:
    """One slot for every possible key."""

    def __init__(self, tokens: Tokens, scores: Scores, keys_of: NumberKeys) -> None:
        self._keys_of = keys_of
        self._slots = np.full(keys_of.count, np.nan)
        self._slots[keys_of(tokens)] = scores

    def lookup(self, tokens: Tokens) -> Scores:
        return self._slots.take(self._keys_of(tokens))


class SortedIndex:
    """Binary search in the keys that the table holds."""

    def __init__(self, tokens: Tokens, scores: Scores, keys_of: NumberKeys | ByteKeys) -> None:
        self._keys_of = keys_of
        self._keys = keys_of(tokens)
        self._scores = scores

    def lookup(self, tokens: Tokens) -> Scores:
        wanted = self._keys_of(tokens)
        found = self._keys.searchsorted(wanted)
        scores = self._scores.take(found, mode="clip")
        scores[self._keys.take(found, mode="clip") != wanted] = np.nan
        return scores
