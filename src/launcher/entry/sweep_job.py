"""The function that Hydra's launchers call for each job of a sweep, here or in another process."""

import logging
import math
import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from launcher.entry.command import Command
from launcher.errors import LauncherError, suggest
from launcher.jobs.folder import record_refusal
from launcher.jobs.job import Ending, Job
from launcher.launch import parallel, slurm
from launcher.launch.placement import is_leader
from launcher.launch.run import launch
from launcher.tracking.console import speaking
from launcher.tracking.report.sweep import DEFAULT_METRICS

log = logging.getLogger(__name__)


class SweepStopped(BaseException):
    """Not an `Exception`, which Hydra would take for one job's failure, and go on."""

    def __init__(self, exit_status: int) -> None:
        self.exit_status = exit_status


@dataclass
class SweepJob:
    command: Command
    folder: Path
    name: str
    slots: int  # jobs that run side by side on this machine
    on_slurm: bool
    owner: int = field(default_factory=os.getpid)
    stop: int | None = None  # exit status of a stop that the sweep's own process has seen

    def __call__(self, cfg: DictConfig) -> float:
        """Return the job's metric. A job that failed returns NaN, so that the sweep goes on."""
        in_worker = not self.on_slurm and os.getpid() != self.owner
        if self.stop:
            raise SweepStopped(self.stop)
        if in_worker:
            parallel.follow_sweep(self.folder)
            if parallel.stop_marker(self.folder).exists():
                return math.nan

        with speaking(is_leader()):
            job, ending = self._run(cfg, in_worker)
            if ending.error:
                log.error(ending.error)
            if ending.status == "stopped":
                if self.on_slurm:
                    slurm.leave_after_stop(ending)
                if not in_worker:
                    raise SweepStopped(ending.exit_status)
                parallel.stop_marker(self.folder).write_text(str(ending.exit_status))
            return _objective(job, ending) if job and ending.status == "finished" else math.nan

    def _run(self, cfg: DictConfig, in_worker: bool) -> tuple[Job | None, Ending]:
        hydra = HydraConfig.get()
        folder, overrides = Path(hydra.runtime.output_dir).resolve(), list(hydra.overrides.task)
        log.info(f"\nJob {hydra.job.num}: {' '.join(overrides)}")
        whole = OmegaConf.create({"hydra": {}})
        whole.merge_with(cfg, {"hydra": hydra})
        OmegaConf.copy_cache(cfg, whole)
        try:
            with ExitStack() as stack:
                job = self.command.job(whole, folder, self.name)
                if in_worker:
                    slot = stack.enter_context(parallel.take_slot(self.folder, self.slots))
                    job = replace(job, slot=slot)
                return job, launch(job)
        except LauncherError as error:
            if is_leader():
                record_refusal(folder, overrides, str(error))
            return None, Ending("failed", error.exit_status, str(error))


def _objective(job: Job, ending: Ending) -> float:
    metrics = ending.summary.get("metrics", {})
    name = job.config.sweep.metric or next((m for m in DEFAULT_METRICS if m in metrics), "")
    if job.config.sweep.metric and metrics and name not in metrics:
        log.warning(f"sweep.metric: the job did not log {name}. {suggest(name, metrics)}")
    value = metrics.get(name)
    return math.nan if value is None else float(value)
