"""What a snapshot shows: the learned distribution against the target, and the rewards sampled."""

import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from launcher.tracking.charts import (
    COLOURS,
    GREY,
    Chart,
    Series,
    format_number,
    is_number,
    lay_out,
    staircase,
)

Grid = Sequence[Sequence[float]]

HISTOGRAM_BINS = 30
MASS_RAMP = ("#f4f8fd", "#9cc7ee", "#2f7ed8", "#123f7d", "#0a1a33")
ERROR_RAMP = ("#b4500f", "#f0b183", "#f7f7f7", "#9cc7ee", "#123f7d")


@dataclass(frozen=True)
class Heatmap:
    """`png` has a pixel for each cell. The first axis runs to the right, and the second upwards."""

    title: str
    png: bytes
    ramp: Sequence[str]
    low: str
    high: str


def heatmaps(snapshot: Mapping[str, Any]) -> list[Heatmap]:
    distribution = snapshot.get("distribution")
    if not distribution or distribution["kind"] != "grid":
        return []
    target = [_masses(row) for row in distribution["target"]]
    learned = [_masses(row) for row in distribution["learned"]]
    error = [
        [ours - theirs for ours, theirs in zip(*rows, strict=True)]
        for rows in zip(learned, target, strict=True)
    ]
    # One scale for both, so that the same colour means the same probability.
    most = max(map(max, target + learned)) or 1
    worst = max(abs(cell) for row in error for cell in row) or most
    return [
        _heatmap("Target", target, 0, most, MASS_RAMP),
        _heatmap("Learned", learned, 0, most, MASS_RAMP),
        _heatmap("Learned minus target", error, -worst, worst, ERROR_RAMP),
    ]


def ranked_chart(snapshot: Mapping[str, Any]) -> Chart | None:
    distribution = snapshot.get("distribution")
    if not distribution or distribution["kind"] != "ranked":
        return None

    def curve(name: str, colour: str) -> Series:
        masses = _masses(distribution[name])
        ends = [(100 * (index + 1) / len(masses), mass) for index, mass in enumerate(masses)]
        return Series(name, staircase(0, ends), colour=colour, filled=name == "target")

    return lay_out(
        "Probability by rank",
        [curve("target", GREY), curve("learned", COLOURS[0])],
        x_label="objects from the highest reward down (%)",
        may_be_log=True,
    )


def reward_histogram(snapshot: Mapping[str, Any]) -> Chart | None:
    rewards = [reward for reward in snapshot.get("rewards") or () if is_number(reward)]
    if not rewards:
        return None
    low, high = min(rewards), max(rewards)
    if low == high:
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    counts = [0] * HISTOGRAM_BINS
    for reward in rewards:
        counts[min(int((reward - low) / (high - low) * HISTOGRAM_BINS), HISTOGRAM_BINS - 1)] += 1
    width = (high - low) / HISTOGRAM_BINS
    ends = [(low + width * (index + 1), count) for index, count in enumerate(counts)]
    return lay_out(
        "Rewards sampled",
        [Series("samples", staircase(low, ends), filled=True)],
        x_label="reward",
        note=f"{len(rewards):,} samples, mean {format_number(fmean(rewards))}",
        from_zero=True,
    )


def _masses(values: Sequence[Any]) -> list[float]:
    # A policy that has diverged leaves nulls.
    return [value if is_number(value) else 0.0 for value in values]


def _heatmap(title: str, grid: Grid, low: float, high: float, ramp: Sequence[str]) -> Heatmap:
    lines = [
        bytes(max(0, round(255 * (cell - low) / (high - low))) for cell in line)
        for line in reversed(list(zip(*grid, strict=True)))
    ]
    return Heatmap(title, _png(lines, ramp), ramp, format_number(low, 2), format_number(high, 2))


def palette(ramp: Sequence[str]) -> bytes:
    """Return 256 RGB triples that pass evenly through the ramp's colours."""
    stops = [bytes.fromhex(colour[1:]) for colour in ramp]
    channels = []
    for level in range(256):
        index, share = divmod(level / 256 * (len(stops) - 1), 1)
        pairs = zip(stops[int(index)], stops[int(index) + 1], strict=True)
        channels += [round(start + share * (end - start)) for start, end in pairs]
    return bytes(channels)


def _png(lines: Sequence[bytes], ramp: Sequence[str]) -> bytes:
    """Encode lines of palette indices, each unfiltered, at 8 bits a pixel.

    Every job ends with a report, which would otherwise wait for Pillow to be imported.
    """
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", len(lines[0]), len(lines), 8, 3, 0, 0, 0),
        b"PLTE": palette(ramp),
        b"IDAT": zlib.compress(b"".join(b"\0" + line for line in lines)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
