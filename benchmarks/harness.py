"""Runs the launcher for a benchmark: its real command, or a job or a trainer in this process."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

import launcher
from launcher.files import SUMMARY
from launcher.storage import read_json
from launcher.tracking.metrics_file import read_metrics

if TYPE_CHECKING:
    from launcher.config.schema import Config
    from launcher.training.trainer import Trainer

ROOT = Path(__file__).resolve().parents[1]
SIX6 = Path(os.environ.get("SIX6_TABLE", ROOT.parent / "shared/data/SIX6_REF_R1_8mers.txt"))
SIX6_ENV = (
    "env=sequence",
    f"env.table={SIX6}",
    "env.sequence_column=8-mer",
    "env.score_column=E-score",
)
COMMAND = (sys.executable, "-m", "launcher")
QUIET = ("wandb.mode=disabled", "log.report=false", "hardware=cpu", "hardware.threads=1")
CORES = sorted(os.sched_getaffinity(0))
MIB = 2**20
MISSED = " (missed)"  # after the name of a row that falls short of its target

os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_MODE="offline")


@dataclass
class Result:
    rows: list[dict[str, Any]]
    summary: dict[str, Any]
    seconds: float  # of the whole command
    peak: int = 0  # resident bytes of the largest process, where they were watched

    def window(self, first: int, last: int) -> tuple[float, float]:
        """Return seconds per iteration and mean trajectory length, after `first` up to `last`."""
        start, end = (next(r for r in self.rows if r["iteration"] == i) for i in (first, last))
        change = {
            key: end[key] - start[key] for key in ("time/elapsed", "env_steps", "trajectories")
        }
        return change["time/elapsed"] / (last - first), change["env_steps"] / change["trajectories"]


def pinned(cores: int) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, CORES[-cores:]))]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gfn-benchmark-") as folder:
        yield Path(folder)


def launch(
    *overrides: str,
    folder: Path | None = None,
    cores: int | None = None,
    settle: bool = False,
    watch_memory: bool = False,
) -> Result:
    """Run a job to its end, on that many pinned `cores`.

    With `settle`, the job is held after its first row while wandb starts, which takes about a
    second of the same core and belongs to start-up. wandb then logs throughout.
    """
    with scratch() as temporary, (temporary / "log").open("w+") as log:
        folder = folder or temporary / "run"
        command = [*COMMAND, *overrides, f"hydra.run.dir={folder}"]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [*(pinned(cores) if cores else []), *command], stdout=log, stderr=subprocess.STDOUT
        )
        if settle:
            _hold_while_wandb_starts(process, folder)
        while watch_memory and process.poll() is None:
            peak = max([peak, *resident(process).values()])
            time.sleep(0.01)
        status, seconds = process.wait(), time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        summary = read_json(folder / SUMMARY)
        return Result(read_metrics(folder), summary, seconds, peak)


def run_here(*overrides: str) -> Result:
    """Run a job quietly on one thread, without a new process's start-up. It counts CPU seconds."""
    with scratch() as folder:
        start = time.process_time()
        summary = launcher.run(*QUIET, *overrides, f"hydra.run.dir={folder}", quiet=True)
        return Result(read_metrics(folder), summary, time.process_time() - start)


def config_of(*overrides: str) -> "Config":
    from launcher.config.compose import to_config
    from launcher.entry.command import Command

    return to_config(Command(overrides).compose())[0]


@contextmanager
def trainer_of(config: "Config") -> Iterator["Trainer"]:
    """One rank on one thread, with no logging."""
    from launcher.distributed.ranks import Ranks
    from launcher.jobs.assembly import build_task, job_context
    from launcher.training.trainer import Trainer

    with job_context(config, threads=1):
        yield Trainer(config, Ranks(), build_task(config, Ranks()), None)


def resident(process: psutil.Process) -> dict[int, int]:
    """Return the highest resident size that the kernel has noted for each process of a job."""
    peaks = {}
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peaks[member.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024
    return peaks


def _hold_while_wandb_starts(process: psutil.Popen, folder: Path) -> None:
    while process.poll() is None and not read_metrics(folder):
        time.sleep(0.005)
    process.send_signal(signal.SIGSTOP)
    deadline = time.monotonic() + 10
    while not any(folder.glob("wandb/*/*.wandb")) and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(0.7)
    process.send_signal(signal.SIGCONT)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Sequence[Any]]:
    """Print Markdown, a row at a time as each is measured, and return the rows."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    printed = []
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        printed.append(row)
    return printed
