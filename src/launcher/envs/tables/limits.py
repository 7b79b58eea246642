"""How large a table may be. Every rank holds the whole of it in memory."""

from launcher.envs.tables.cells import Source

MAX_ROWS = 20_000_000
MAX_LETTERS = 1_000_000_000

_REMEDY = "Keep the part that you need, or compute the scores in a reward function."


def check_rows(n_rows: int, source: Source) -> None:
    if n_rows > MAX_ROWS:
        raise source.error(f"the table is over the limit of {MAX_ROWS:,} rows. {_REMEDY}")


def check_letters(n_sequences: int, longest: int, source: Source) -> None:
    """Every sequence is stored at the length of the longest, so that is what counts."""
    if n_sequences * longest > MAX_LETTERS:
        raise source.error(
            f"{n_sequences:,} sequences, the longest with {longest:,} letters, are over the "
            f"limit of {MAX_LETTERS:,} for sequences times longest length. {_REMEDY}"
        )
