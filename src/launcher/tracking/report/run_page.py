"""The report of one run."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from launcher.files import CONFIG, RECORD, SNAPSHOT, SUMMARY
from launcher.storage import read_json
from launcher.tracking import figures
from launcher.tracking.charts import (
    COLOURS,
    Chart,
    Point,
    Series,
    format_number,
    is_number,
    lay_out,
    staircase,
    thinned,
)
from launcher.tracking.metrics import PHASES
from launcher.tracking.metrics_file import latest, read_metrics
from launcher.tracking.report.curves import curves_of, shrinks_to_zero
from launcher.tracking.report.page import write_page

HEADLINES = ("eval/l1", "eval/return", "eval/log_z_error", "eval/mean_reward", "train/loss")
# Shown elsewhere on the page, or as every chart's x-axis.
NOT_CHARTED = {"iteration", "trajectories", "env_steps", "time/elapsed"}
NOT_CHARTED |= {f"time/{phase}" for phase in PHASES}
# A metric goes to the first section whose pattern matches the start of its name.
SECTIONS = {
    "Evaluation": r"eval/",
    "Training": r"train/(?!lr$)",
    "Batch schedule and throughput": r".*batch_size$|train/lr$|time/",
    "Ranks, agents and replay": r"ranks/|agents/|sync/|replay/",
    "Other metrics": r"",
}
STEPWISE = re.compile(r".*batch_size$|ranks/")


@dataclass(frozen=True)
class Phase:
    name: str
    seconds: float
    share: float
    colour: str


def write_run_page(folder: Path) -> Path:
    job = read_json(folder / RECORD) or {}
    summary = read_json(folder / SUMMARY) or {}
    snapshot = read_json(folder / SNAPSHOT) or {}
    config = folder / CONFIG
    rows = read_metrics(folder)
    last = latest(rows) | (summary.get("metrics") or {})
    return write_page(
        folder,
        "run.html",
        title=job.get("name") or folder.resolve().name,
        status=summary.get("status", "running"),
        error=summary.get("error"),
        command=job.get("command"),
        last=last,
        headlines=[name for name in HEADLINES if name in last],
        snapshot_iteration=snapshot.get("iteration"),
        heatmaps=figures.heatmaps(snapshot),
        sample_charts=[
            chart
            for chart in (figures.ranked_chart(snapshot), figures.reward_histogram(snapshot))
            if chart
        ],
        best=snapshot.get("best") or [],
        sections=_sections(curves_of(rows)),
        phases=_phases(rows),
        facts=_facts(summary),
        config=config.read_text("utf-8", errors="replace") if config.is_file() else None,
    )


def _sections(curves: Mapping[str, list[Point]]) -> dict[str, list[Chart]]:
    # The agents' curves of one metric share a chart.
    by_title: dict[str, dict[str, list[Point]]] = defaultdict(dict)
    for name, points in curves.items():
        if agent := re.fullmatch(r"agents/(\d+)/(.+)", name):
            by_title[f"agents/*/{agent[2]}"][f"agent {agent[1]}"] = points
        elif name not in NOT_CHARTED:
            by_title[name][name] = points

    sections: dict[str, list[Chart]] = {heading: [] for heading in SECTIONS}
    for title, members in by_title.items():
        heading = next(name for name, pattern in SECTIONS.items() if re.match(pattern, title))
        sections[heading].append(_chart(title, members))
    return {heading: charts for heading, charts in sections.items() if charts}


def _chart(title: str, members: Mapping[str, list[Point]]) -> Chart:
    note = format_number(members[title][-1][1]) if title in members else ""
    if STEPWISE.match(title):
        steps = Series(title, staircase(0, members[title]), filled=True)
        return lay_out(title, [steps], note=note, from_zero=True)
    series = [thinned(label, points) for label, points in members.items()]
    return lay_out(title, series, note=note, may_be_log=shrinks_to_zero(title))


def _phases(rows: Sequence[Mapping[str, Any]]) -> list[Phase]:
    """Total each phase. A row holds its mean over the iterations since the row before."""
    seconds = dict.fromkeys(PHASES, 0.0)
    previous = 0
    for row in rows:
        for phase in PHASES:
            if is_number(mean := row.get(f"time/{phase}")):
                seconds[phase] += mean * (row["iteration"] - previous)
        previous = row["iteration"]
    total = sum(seconds.values())
    return [
        Phase(phase, seconds[phase], seconds[phase] / total, colour)
        for phase, colour in zip(PHASES, COLOURS, strict=False)
        if seconds[phase] > 0
    ]


def _facts(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten the parts of the summary that the page shows nowhere else."""
    facts: dict[str, Any] = {}
    for name, value in summary.items():
        if name not in ("format_version", "status", "error", "metrics"):
            facts.update(value if isinstance(value, dict) else {name: value})
    return {name: value for name, value in facts.items() if value is not None}
