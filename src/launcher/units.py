"""Counts and memory sizes, as people write and read them."""

import re
from fractions import Fraction

_NUMBER = r"[+-]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*([a-z]*)", re.ASCII)
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_BYTE_UNITS = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    # A bare letter is binary, as it is to Slurm and Docker.
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


def parse_count(value: object) -> int:
    """Read 1000, 1_000, 1e3 or 1K. Decimals are exact: 8.2k is 8200."""
    count = _quantity(value, _COUNT_UNITS)
    if count is None or count.denominator != 1:
        raise ValueError("a whole number, such as 1000, 1_000, 1e3 or 1K")
    return int(count)


def parse_bytes(value: object) -> int:
    size = _quantity(value, _BYTE_UNITS)
    if size is None or size < 1:
        raise ValueError("a size with its unit, such as 2GiB or 500MB")
    return int(size)


def format_bytes(size: int) -> str:
    return f"{size / 2**30:.2f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def counted(count: int, noun: str) -> str:
    """Return '1 rank' or '3 ranks'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def _quantity(value: object, units: dict[str, int]) -> Fraction | None:
    match = _QUANTITY.fullmatch(str(value).strip().lower())
    if match is None or match[2] not in units:
        return None
    return Fraction(match[1].replace("_", "")) * units[match[2]]
