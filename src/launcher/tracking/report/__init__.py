"""report.html: one self-contained page for a run or a sweep, built from its folder alone."""

from pathlib import Path

from launcher.errors import ConfigError
from launcher.files import RECORD, SWEEP
from launcher.tracking.report.run_page import write_run_page
from launcher.tracking.report.sweep import JobRow, Sweep, read_sweep
from launcher.tracking.report.sweep_page import write_sweep_page

__all__ = ["JobRow", "read_sweep", "write_report"]


def write_report(folder: Path) -> Path:
    """Build the report of a run or a sweep, in whatever state it is, and return its path."""
    if (folder / SWEEP).is_file():
        return write_sweep_page(Sweep.read(folder))
    if (folder / RECORD).is_file():
        return write_run_page(folder)
    problem = "has neither a job.json nor a sweep.json" if folder.is_dir() else "is not a folder"
    raise ConfigError(
        f"{folder} {problem}, so there is nothing to report. "
        "Give the output folder of a run or a sweep."
    )
