"""Groups a sweep's jobs into configurations, within which only the seed differs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from launcher.tracking.charts import GREY, Point, Series
from launcher.tracking.report.sweep import JobRow, Sweep


@dataclass(frozen=True)
class Configuration:
    """`mean` and `deviation` are over the finished jobs: a run cut short is no fair result."""

    label: str
    jobs: list[JobRow]
    finished: list[JobRow]
    mean: float | None
    deviation: float | None


def settings_of(job: JobRow) -> dict[str, str]:
    """Return a job's overrides by key, without Hydra's plus signs."""
    parts = (override.partition("=") for override in job.overrides)
    return {key.lstrip("+"): value if equals else "(set)" for key, equals, value in parts}


def swept_keys(jobs: Sequence[JobRow]) -> list[str]:
    """Return the keys on which the jobs differ."""
    settings = [settings_of(job) for job in jobs]
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if len({each.get(key) for each in settings}) > 1]


def rank_configurations(sweep: Sweep) -> list[Configuration]:
    """Return the configurations from best to worst, and then those with no result."""
    keys = [key for key in swept_keys(sweep.jobs) if key != "seed"]
    groups = defaultdict(list)
    for job in sweep.jobs:
        settings = settings_of(job)
        groups[tuple(f"{key}={settings[key]}" for key in keys if key in settings)].append(job)
    configurations = [_configuration(" ".join(label), jobs) for label, jobs in groups.items()]
    sign = -1 if sweep.maximize else 1
    return sorted(configurations, key=lambda each: (each.mean is None, sign * (each.mean or 0)))


def mean_curve(label: str, curves: Sequence[Sequence[Point]], colour: str) -> Series:
    """Return the mean and the range of curves, which may have been logged at different places."""
    points, spread = [], []
    for x, _ in max(curves, key=lambda curve: curve[-1][0]):
        ys = [_interpolate(curve, x) for curve in curves if curve[0][0] <= x <= curve[-1][0]]
        points.append((x, fmean(ys)))
        spread.append((min(ys), max(ys)))
    # The bands of a hundred grey curves would hide the few in colour.
    return Series(label, points, spread if len(curves) > 1 and colour != GREY else (), colour)


def _configuration(label: str, jobs: list[JobRow]) -> Configuration:
    finished = [job for job in jobs if job.status == "finished" and job.result is not None]
    results = [job.result for job in finished if job.result is not None]
    mean = fmean(results) if results else None
    deviation = stdev(results) if len(results) > 1 else None
    return Configuration(label or "shared settings", jobs, finished, mean, deviation)


def _interpolate(curve: Sequence[Point], x: float) -> float:
    index = bisect_left(curve, x, key=lambda point: point[0])
    (x0, y0), (x1, y1) = curve[index - 1], curve[index]
    return y1 if x == x1 else y0 + (y1 - y0) * (x - x0) / (x1 - x0)
