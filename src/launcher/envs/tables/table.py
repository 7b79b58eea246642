"""A cleaned score table."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from launcher.envs.tables.index import Index, Scores, Tokens, build_index

_LETTERS_PER_CHUNK = 2**23


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """One score for each distinct sequence.

    Attributes:
        alphabet: The letters in use, upper-cased and sorted.
        lengths: The lengths that the table holds, sorted.
        scores: Read-only, in the dictionary order of their sequences.
        digest: Of the sequences and scores alone, so the same however the table was saved.
        warnings: What the reader skipped, combined or found odd, for the caller to show.
    """

    alphabet: str
    lengths: tuple[int, ...]
    scores: Scores = field(repr=False)
    digest: str
    warnings: tuple[str, ...]
    _index: Index = field(repr=False)

    @classmethod
    def from_sorted(
        cls, sequences: pl.Series, scores: Scores, warnings: tuple[str, ...] = ()
    ) -> "ScoreTable":
        """Build a table from distinct upper-case ASCII sequences in dictionary order."""
        lengths = tuple(sequences.str.len_bytes().unique().sort())
        alphabet, tokens = _tokenize(sequences, width=lengths[-1])
        # Adding zero turns -0.0, which a spreadsheet saves as 0, into 0.0.
        scores = scores + 0.0
        scores.flags.writeable = False
        digest = hashlib.sha256(f"{alphabet} {tokens.shape}".encode())
        digest.update(tokens.data)
        digest.update(scores.astype("<f8", copy=False).data)
        index = build_index(tokens, scores, len(alphabet))
        return cls(alphabet, lengths, scores, digest.hexdigest(), warnings, index)

    @property
    def coverage(self) -> float:
        """The share that has a score, of all sequences of these lengths over this alphabet."""
        return len(self.scores) / sum(len(self.alphabet) ** length for length in self.lengths)

    def describe(self) -> str:
        """Return one line: the sequences, alphabet, lengths and coverage."""
        return (
            f"{len(self.scores):,} sequences of {_describe_lengths(self.lengths)} "
            f"over {self.alphabet}, covering {_describe_share(self.coverage)} of the space"
        )

    def lookup(self, tokens: Tokens) -> Scores:
        """Return the score of each row, or NaN where the table lacks the sequence.

        Args:
            tokens: Shape [n, max(lengths)], filled from the left. 0 is an empty slot and
                k is `alphabet[k - 1]`. For speed, the values are not checked.
        """
        if tokens.shape[1:] != self.lengths[-1:]:
            raise ValueError(f"tokens must have shape (n, {self.lengths[-1]}), not {tokens.shape}")
        return self._index.lookup(tokens)


def _tokenize(sequences: pl.Series, width: int) -> tuple[str, NDArray[np.uint8]]:
    """Return the alphabet, and one row of tokens per sequence."""
    tokens = np.empty((len(sequences), width), dtype=np.uint8)
    # Chunks keep the temporaries small: numpy widens each byte to eight to count or index by it.
    step = max(1, _LETTERS_PER_CHUNK // width)
    chunks = [slice(start, start + step) for start in range(0, len(sequences), step)]
    counts = np.zeros(128, dtype=np.int64)
    for chunk in chunks:
        text = sequences[chunk].str.pad_end(width, "\0").str.join("").item()
        codes = np.frombuffer(text.encode("ascii"), dtype=np.uint8)
        counts += np.bincount(codes, minlength=128)
        tokens[chunk] = codes.reshape(-1, width)

    letters = np.flatnonzero(counts[1:]) + 1
    token_of = np.zeros(128, dtype=np.uint8)
    token_of[letters] = np.arange(1, len(letters) + 1)
    for chunk in chunks:
        tokens[chunk] = token_of.take(tokens[chunk])
    return "".join(map(chr, letters)), tokens


def _describe_lengths(lengths: tuple[int, ...]) -> str:
    if len(lengths) == 1:
        return f"length {lengths[0]}"
    if len(lengths) <= 4:
        return f"lengths {', '.join(map(str, lengths))}"
    return f"{len(lengths)} lengths from {lengths[0]} to {lengths[-1]}"


def _describe_share(share: float) -> str:
    # Rounding must not pass off a table with holes as complete, or a sparse one as empty.
    if 0.999 < share < 1:
        return "over 99.9%"
    return "under 0.0001%" if share < 1e-6 else f"{100 * share:.3g}%"
