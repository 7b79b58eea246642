"""A sweep's own files and closing words: its list of jobs, and the table of how they ended."""

import logging
import shlex
from pathlib import Path

from launcher.config.schema import SweepConfig
from launcher.entry.command import Command
from launcher.files import SWEEP
from launcher.jobs.folder import record_loss
from launcher.jobs.job import COMMAND, Job
from launcher.storage import write_json
from launcher.tracking.console import show_table
from launcher.tracking.report import read_sweep, write_report

log = logging.getLogger(__name__)


def write_listing(command: Command, folder: Path, jobs: list[Job], options: SweepConfig) -> None:
    def place(job: Job) -> str:
        return str(
            job.folder.relative_to(folder) if job.folder.is_relative_to(folder) else job.folder
        )

    listing = {
        "command": shell_command(command, folder),
        "metric": options.metric,
        "goal": options.goal,
        "jobs": [
            {"number": number, "folder": place(job), "overrides": list(job.overrides)}
            for number, job in enumerate(jobs)
        ],
    }
    write_json(folder / SWEEP, listing)


def shell_command(command: Command, folder: Path) -> str:
    others = [o for o in command.overrides if not o.startswith("hydra.sweep.dir=")]
    return f"{COMMAND} -m {shlex.join([*command.flags, *others, f'hydra.sweep.dir={folder}'])}"


def show_results(folder: Path) -> bool:
    """Print the table of jobs and write the report. Returns whether any job is unfinished."""
    for row in read_sweep(folder):
        if row.status == "running":
            record_loss(row.folder)
    rows = read_sweep(folder)
    shared = set.intersection(*(set(row.overrides) for row in rows)) if len(rows) > 1 else set()
    table = []
    for row in rows:
        result = "" if row.result is None else f"{row.result:.4g}"
        overrides = " ".join(override for override in row.overrides if override not in shared)
        error = row.error.splitlines()[0] if row.error else None
        table.append((str(row.number), overrides, row.status, error or result))
    show_table(("job", "overrides", "status", "result"), table)
    log.info(f"Report: {write_report(folder)}")
    return any(row.status != "finished" for row in rows)
