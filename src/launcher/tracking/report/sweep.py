"""What a sweep's folder says about its jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from launcher.errors import ConfigError
from launcher.files import RECORD, SUMMARY, SWEEP
from launcher.storage import read_json
from launcher.tracking.charts import is_number
from launcher.tracking.metrics import goal_of, result_among
from launcher.tracking.metrics_file import last_values


@dataclass(frozen=True)
class JobRow:
    """`status` is pending, running, finished, stopped, failed or unreadable.

    `result` is the last value of the sweep's metric. A failed job has none.
    """

    number: int
    overrides: list[str]
    status: str
    result: float | None
    error: str | None
    folder: Path
    metrics: dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    folder: Path
    command: str | None
    metric: str
    maximize: bool
    jobs: list[JobRow]

    @classmethod
    def read(cls, folder: Path) -> "Sweep":
        sweep = read_json(folder / SWEEP)
        if sweep is None:
            raise ConfigError(f"{folder} has no sweep.json. Give the output folder of a sweep.")
        jobs = [_read_job(*entry) for entry in _entries(folder, sweep.get("jobs") or [])]
        metric = sweep.get("metric") or result_among({name for job in jobs for name in job.metrics})
        goal = sweep.get("goal") or goal_of(metric)
        jobs = [replace(job, result=_result(job, metric)) for job in jobs]
        jobs.sort(key=lambda job: job.number)
        return cls(folder, sweep.get("command"), metric, goal == "maximize", jobs)


def read_sweep(folder: Path) -> list[JobRow]:
    """Return the jobs of a sweep in the order of their numbers."""
    return Sweep.read(folder).jobs


def _entries(folder: Path, listed: list[dict[str, Any]]) -> Iterator[tuple[int, Path, list[str]]]:
    """Yield the listed jobs, then those that a search such as Optuna's made up as it went."""
    for job in listed:
        yield job["number"], folder / job["folder"], job["overrides"]
    numbers = {job["number"] for job in listed}
    found = {path.parent for path in folder.glob(f"*/{RECORD}")}
    unlisted = found - {folder / job["folder"] for job in listed}
    # Folders named by a number go first, so that each keeps its own.
    for path in sorted(unlisted, key=lambda path: (not path.name.isdecimal(), path.name)):
        keeps_number = path.name.isdecimal() and int(path.name) not in numbers
        number = int(path.name) if keeps_number else max(numbers, default=-1) + 1
        numbers.add(number)
        yield number, path, []


def _read_job(number: int, folder: Path, overrides: list[str]) -> JobRow:
    try:
        job = read_json(folder / RECORD) or {}
        overrides = overrides or job.get("overrides") or []
        summary = read_json(folder / SUMMARY) or {}
        metrics = summary.get("metrics") or last_values(folder)
    except (ConfigError, OSError) as error:
        # One damaged job must not cost the report of all the others.
        return JobRow(number, overrides, "unreadable", None, str(error), folder, {})
    status = summary.get("status", "running" if job else "pending")
    return JobRow(number, overrides, status, None, summary.get("error"), folder, metrics)


def _result(job: JobRow, metric: str) -> float | None:
    value = job.metrics.get(metric)
    return value if is_number(value) and job.status != "failed" else None
