"""The report of a sweep, and its table as sweep.csv."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from launcher.files import REPORT
from launcher.tracking.charts import COLOURS, GREY, Chart, Point, Series, lay_out, thinned
from launcher.tracking.metrics_file import read_metrics
from launcher.tracking.report.curves import curves_of, shrinks_to_zero
from launcher.tracking.report.page import write_page
from launcher.tracking.report.seeds import (
    Configuration,
    mean_curve,
    rank_configurations,
    settings_of,
    swept_keys,
)
from launcher.tracking.report.sweep import JobRow, Sweep
from launcher.tracking.spreadsheet import write_csv

COMPARED = re.compile(r"eval/|train/(loss|return|modes_found)$|time/trajectories_per_second$")
# Stricter than `float`, which would turn the sequences 0101 and 1E5 into numbers.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?")


def write_sweep_page(sweep: Sweep) -> Path:
    keys = swept_keys(sweep.jobs)
    configurations = rank_configurations(sweep)
    # The best few get a colour each. More colours could not be told apart.
    colours = [*COLOURS, *[GREY] * len(configurations)]
    coloured = list(zip(configurations, colours, strict=False))
    _write_table(sweep, keys)
    return write_page(
        sweep.folder,
        "sweep.html",
        title=f"Sweep {sweep.folder.resolve().name}",
        command=sweep.command,
        sweep=sweep,
        counts=Counter(job.status for job in sweep.jobs),
        keys=keys,
        rows=[(job, settings_of(job), _link(sweep, job)) for job in sweep.jobs],
        configurations=coloured,
        best=next((each for each in configurations if each.mean is not None), None),
        charts=_charts(sweep.metric, coloured),
        failures=[job for job in sweep.jobs if job.status in ("failed", "unreadable")],
    )


def _charts(metric: str, configurations: Sequence[tuple[Configuration, str]]) -> list[Chart]:
    series: dict[str, list[Series]] = defaultdict(list)
    # The best is drawn last, on top.
    for configuration, colour in reversed(configurations):
        over_seeds: dict[str, list[Sequence[Point]]] = defaultdict(list)
        for job in configuration.finished or configuration.jobs:
            rows = read_metrics(job.folder) if job.metrics else []
            for name, points in curves_of(rows).items():
                if name == metric or COMPARED.match(name):
                    over_seeds[name].append(thinned(name, sorted(points)).points)
        for name, curves in over_seeds.items():
            series[name].append(mean_curve(configuration.label, curves, colour))
    names = sorted(series, key=lambda name: (name != metric, name.startswith("time/"), name))
    return [lay_out(name, series[name], may_be_log=shrinks_to_zero(name)) for name in names]


def _link(sweep: Sweep, job: JobRow) -> str | None:
    report = job.folder / REPORT
    return quote(os.fsencode(os.path.relpath(report, sweep.folder))) if report.exists() else None


def _write_table(sweep: Sweep, keys: Sequence[str]) -> None:
    others = sorted({name for job in sweep.jobs for name in job.metrics} - {sweep.metric})
    header = ["job", "status", *keys, sweep.metric, *others, "overrides", "error"]
    rows = [
        [
            job.number,
            job.status,
            *(_as_number(settings.get(key, "")) for key in keys),
            job.result,
            *(job.metrics.get(name) for name in others),
            " ".join(job.overrides),
            job.error,
        ]
        for job, settings in zip(sweep.jobs, map(settings_of, sweep.jobs), strict=True)
    ]
    write_csv(sweep.folder / "sweep.csv", header, rows)


def _as_number(text: str) -> float | str:
    if not PLAIN_NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("-").isdecimal() else float(text)
