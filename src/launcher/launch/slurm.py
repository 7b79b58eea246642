"""What a sweep needs on top of hydra-submitit-launcher to fit Slurm to its jobs."""

import logging
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from launcher.config.schema import Config
from launcher.errors import ConfigError, LauncherError
from launcher.launch.resources import ranks_per_node

log = logging.getLogger(__name__)

_LOOK_SECONDS = 10.0  # between questions to Slurm's controller, which the whole cluster shares


class _Gone(BaseException):
    """Not an `Exception`, which submitit would take for a fault of its own polling, and ignore."""


def allocation(configs: Sequence[Config]) -> dict[str, Any]:
    """Return submitit's parameters for an array that every one of the jobs fits into.

    On one node, a single task starts the ranks, and so can restart them. On several, Slurm
    starts a task for each rank.
    """
    shapes = set()
    cpus = gpus = 0
    for config in configs:
        hardware = config.hardware
        ranks = ranks_per_node(config, gpus=0)
        tasks = ranks if hardware.nnodes > 1 else 1
        shapes.add((hardware.nnodes, tasks))
        cpus = max(cpus, (hardware.threads or 1) * ranks // tasks)
        if hardware.device in ("cuda", "rocm"):
            buffers = config.replay.num_remote_buffers if hardware.nnodes == 1 else 0
            gpus = max(gpus, ranks - buffers)
    if len(shapes) > 1:
        raise ConfigError(
            "hardware.nnodes: the jobs of one Slurm array must have the same numbers of nodes and "
            "tasks. Submit a sweep for each size."
        )
    ((nodes, tasks),) = shapes
    return {
        "nodes": nodes,
        "tasks_per_node": tasks,
        "cpus_per_task": cpus,
        "gpus_per_node": gpus or None,
    }


def leave_after_stop(cause: signal.Signals) -> None:
    """End a stopped job without a result, so that whoever submitted it waits for its return."""
    if cause == signal.SIGUSR2:
        # Slurm's warning of the time limit. submitit's handler requeues the job, which it would
        # have done at once, had it not been held back until the checkpoint was written.
        signal.raise_signal(cause)
    raise SystemExit(128 + cause)


@contextmanager
def attending(sweep_folder: Path) -> Iterator[None]:
    """Stay until the jobs submitted in the block have left the queue, and no longer.

    Ctrl-C cancels them. If this process ends in any other way, they run on.
    """
    logs = sweep_folder / ".submitit"
    earlier, gone = _submitted(logs), set[str]()

    def queued() -> set[str]:
        return _still_queued(_submitted(logs) - earlier)

    def look(number: int, frame: FrameType | None) -> None:
        # Without Slurm's accounting, submitit would wait for a cancelled or killed job for ever.
        nonlocal gone
        jobs = _submitted(logs) - earlier
        if jobs and jobs == gone:
            raise _Gone
        gone = jobs - _still_queued(jobs)
        signal.setitimer(signal.ITIMER_REAL, _LOOK_SECONDS)

    log.info(f"Submitting to Slurm, and waiting. Ctrl-C cancels. The jobs' logs are in {logs}")
    previous = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _LOOK_SECONDS)
    try:
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
    except KeyboardInterrupt:
        if jobs := sorted(queued()):
            log.info(f"Cancelling Slurm job {', '.join(jobs)}. Running jobs checkpoint first.")
            subprocess.run(["scancel", *jobs], check=False, timeout=60)
        while queued():
            time.sleep(1)
        raise
    except _Gone:
        raise LauncherError(f"a job has left the queue without a result. See {logs}") from None
    except Exception:  # submitit gives up on all the jobs when one leaves no result
        while queued():
            time.sleep(_LOOK_SECONDS)
        raise


def _submitted(logs: Path) -> set[str]:
    return {re.split(r"\D", path.name)[0] for path in logs.glob("[0-9]*")}


def _still_queued(jobs: set[str]) -> set[str]:
    """A controller that does not answer is taken to have them all."""
    command = ["squeue", "--me", "--all", "--noheader", "--format=%F"]
    with suppress(OSError, subprocess.SubprocessError):
        return jobs and jobs & set(subprocess.check_output(command, text=True).split())
    return jobs
