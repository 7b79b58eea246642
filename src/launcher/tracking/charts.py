"""Lays charts out in pixels, for the report to draw as SVG and for wandb as pictures.

Plain Python: importing a plotting library would take longer than a small job does.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any, ClassVar, TypeGuard

Point = tuple[float, float]

# Told apart with the common kinds of colour blindness, on white and on black.
COLOURS = ("#2f7ed8", "#e8772e", "#1b9e77", "#c0559f", "#c9a200", "#56b4e9", "#8a6fd6", "#d6454f")
GREY = "#9aa3af"
MAX_POINTS = 200
PROGRESS = "trajectories"


@dataclass(frozen=True)
class Series:
    """A curve with rising x. `spread` holds the lowest and highest y around each point."""

    label: str
    points: Sequence[Point]
    spread: Sequence[tuple[float, float]] = ()
    colour: str | None = None
    filled: bool = False


@dataclass(frozen=True)
class Line:
    """A series in pixels. `area` is the outline of its spread, or of what lies under it."""

    label: str
    colour: str
    points: list[Point]
    area: list[Point]


@dataclass(frozen=True)
class Chart:
    width: ClassVar[int] = 400
    height: ClassVar[int] = 230
    left: ClassVar[int] = 52
    right: ClassVar[int] = 384
    top: ClassVar[int] = 10
    bottom: ClassVar[int] = 190

    title: str
    note: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def lay_out(
    title: str,
    series: Sequence[Series],
    *,
    x_label: str = PROGRESS,
    note: str = "",
    may_be_log: bool = False,
    from_zero: bool = False,
) -> Chart:
    """Fit series, none of them empty, into a chart."""
    xs = [x for each in series for x, _ in each.points]
    ys = [y for each in series for _, y in each.points]
    ys += [y for each in series for bounds in each.spread for y in bounds]
    lowest = min(0, *ys) if from_zero else min(ys)
    log = may_be_log and lowest > 0 and max(ys) > 50 * lowest
    x_axis = _Axis(0 if x_label == PROGRESS else min(xs), max(xs), Chart.left, Chart.right)
    y_axis = _Axis(lowest, max(ys), Chart.bottom, Chart.top, log=log, margin=not from_zero)

    lines = []
    for index, each in enumerate(series):
        points = [(x_axis.place(x), y_axis.place(y)) for x, y in each.points]
        area: list[Point] = []
        if each.filled:
            area = [(points[0][0], Chart.bottom), *points, (points[-1][0], Chart.bottom)]
        elif each.spread:
            edges = list(zip((x for x, _ in points), each.spread, strict=True))
            area = [(x, y_axis.place(low)) for x, (low, _) in edges]
            area += [(x, y_axis.place(high)) for x, (_, high) in reversed(edges)]
        lines.append(Line(each.label, each.colour or COLOURS[index % len(COLOURS)], points, area))
    return Chart(title, note, x_label, x_axis.ticks(), y_axis.ticks(), lines)


def thinned(label: str, points: Sequence[Point]) -> Series:
    """Average a long curve in buckets. Their extremes become the spread, so spikes still show."""
    if len(points) <= MAX_POINTS:
        return Series(label, points)
    size = math.ceil(len(points) / MAX_POINTS)
    inner = points[1:-1]
    buckets = [points[:1], *(inner[i : i + size] for i in range(0, len(inner), size)), points[-1:]]
    columns = [tuple(zip(*bucket, strict=True)) for bucket in buckets]
    return Series(
        label,
        [(fmean(xs), fmean(ys)) for xs, ys in columns],
        [(min(ys), max(ys)) for _, ys in columns],
    )


def staircase(start: float, points: Sequence[Point]) -> list[Point]:
    """Return the corners of a curve on which each y holds from the x before it up to its own."""
    corners = [(start, points[0][1])]
    for (x, y), (_, following) in pairwise(points):
        if following != y:
            corners += [(x, y), (x, following)]
    return [*corners, points[-1]]


def is_number(value: Any) -> TypeGuard[float]:
    """Whether a value can be drawn. Sums of values near the largest float would overflow."""
    return isinstance(value, int | float) and abs(value) < 1e300


def format_number(value: float, digits: int = 4) -> str:
    """Write 32000 as 32K and 0.00001 as 1e-5."""
    if 1e4 <= abs(value) < 1e15:
        thousands = int(math.log10(abs(value))) // 3
        return f"{value / 1000**thousands:.{digits}g}{' KMBT'[thousands]}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}g}")


class _Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    def __init__(
        self,
        low: float,
        high: float,
        start: int,
        end: int,
        *,
        log: bool = False,
        margin: bool = False,
    ) -> None:
        if log:
            low, high = math.log10(low), math.log10(high)
        if math.isclose(low, high, rel_tol=1e-9, abs_tol=1e-300):
            reach = abs(low) / 2 if abs(low) > 1e-300 else 1
            low, high = low - reach, high + reach
        padding = 0.04 * (high - low) if margin else 0
        self._low, self._high = low - padding, high + padding
        self._start, self._end, self._log = start, end, log

    def place(self, value: float) -> float:
        position = math.log10(value) if self._log else value
        share = (position - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        least = (self._high - self._low) / 6
        if self._log:
            step: float = math.ceil(least)
        else:
            power = 10.0 ** math.floor(math.log10(least))
            step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        multiples = range(math.ceil(self._low / step), math.floor(self._high / step + 1e-9) + 1)
        values = [10.0 ** min(n * step, 308) if self._log else n * step for n in multiples]
        return [(self.place(value), format_number(value, digits=6)) for value in values]
