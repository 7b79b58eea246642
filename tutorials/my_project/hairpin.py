"""A reward of your own: a batch of strings in, their log-rewards out."""

PAIRS = {"AU", "UA", "CG", "GC"}


def paired_ends(strings: list[str], strength: float = 1.0) -> list[float]:
    """Count the bases that pair with their mirror image, as in the stem of a hairpin."""
    return [strength * sum(s[i] + s[-1 - i] in PAIRS for i in range(len(s) // 2)) for s in strings]
