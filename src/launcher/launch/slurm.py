"""What a sweep needs on top of hydra-submitit-launcher to fit Slurm to its jobs."""

import logging
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from launcher.config.schema import Config
from launcher.errors import ConfigError
from launcher.jobs.job import Ending
from launcher.launch.resources import ranks_per_node

log = logging.getLogger(__name__)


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


def leave_after_stop(ending: Ending) -> None:
    """End a stopped job without a result, so that whoever submitted it waits for its return."""
    if ending.exit_status == 128 + signal.SIGUSR2:
        # Slurm's warning of the time limit. submitit's handler requeues the job, which it would
        # have done at once, had it not been held back until the checkpoint was written.
        signal.raise_signal(signal.SIGUSR2)
    raise SystemExit(ending.exit_status)


@contextmanager
def cancelled_on_interrupt(sweep_folder: Path) -> Iterator[None]:
    """Ctrl-C cancels the submitted jobs. If this process ends in any other way, they run on."""

    def submitted() -> set[str]:
        names = (path.name for path in (sweep_folder / ".submitit").glob("[0-9]*"))
        return {re.split(r"\D", name)[0] for name in names}

    earlier = submitted()
    try:
        yield
    except KeyboardInterrupt:
        if jobs := sorted(submitted() - earlier):
            log.info(f"Cancelling Slurm job {', '.join(jobs)}. Running jobs checkpoint first.")
            subprocess.run(["scancel", *jobs], check=False, timeout=60)
        raise
