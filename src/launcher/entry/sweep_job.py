"""The function that Hydra's launchers call for each job of a sweep, here or in another process."""

import logging
import math
import os
import signal
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from launcher.config.compose import as_typed
from launcher.control import Control
from launcher.entry.command import Command
from launcher.errors import LauncherError, suggest
from launcher.jobs.folder import record_refusal
from launcher.jobs.job import Ending, Job
from launcher.launch import parallel, slurm
from launcher.launch.placement import Placement, given_placement, is_leader
from launcher.launch.rank import as_failure
from launcher.launch.run import launch
from launcher.tracking.console import speaking
from launcher.tracking.metrics import result_among

log = logging.getLogger(__name__)


class SweepStopped(BaseException):
    """Not an `Exception`, which Hydra would take for one job's failure, and go on."""


@dataclass
class SweepJob:
    command: Command
    folder: Path
    control: Control  # of the sweep's own process
    slots: int  # jobs that run side by side on this machine
    on_slurm: bool
    is_grid: bool
    owner: int = field(default_factory=os.getpid)

    def __call__(self, cfg: DictConfig) -> float:
        """Return the job's metric."""
        number = HydraConfig.get().job.num
        with speaking(is_leader()):
            if self.on_slurm:
                result = self._on_slurm(cfg)
            elif os.getpid() == self.owner:
                result = self._here(cfg)
            else:
                result = self._in_worker(cfg)
        # Optuna goes on after a trial that raises, but not after a NaN. A grid does the opposite.
        if math.isnan(result) and not self.is_grid:
            raise LauncherError(f"job {number} has no result")
        return result

    def _here(self, cfg: DictConfig) -> float:
        # Ranks that torchrun started must stop together, which only a job's iteration can arrange.
        if self.control.stop and not given_placement():
            raise SweepStopped
        ending, result = self._run(cfg, self.control)
        if ending.status == "stopped":
            raise SweepStopped
        return result

    def _in_worker(self, cfg: DictConfig) -> float:
        """It never raises `SweepStopped`: joblib would kill the workers that are still saving."""
        control = parallel.worker_control(self.folder)
        return math.nan if control.stop else self._run(cfg, control, in_slot=True)[1]

    def _on_slurm(self, cfg: DictConfig) -> float:
        control = Control()
        ending, result = self._run(cfg, control)
        if control.stop and ending.status != "finished":
            slurm.leave_after_stop(control.stop)
        return result

    def _run(
        self, cfg: DictConfig, control: Control, in_slot: bool = False
    ) -> tuple[Ending, float]:
        hydra = HydraConfig.get()
        folder, overrides = Path(hydra.runtime.output_dir).resolve(), as_typed(hydra.overrides.task)
        log.info(f"\nJob {hydra.job.num}: {' '.join(overrides)}")
        whole = OmegaConf.create({"hydra": {}})
        whole.merge_with(cfg, {"hydra": hydra})
        OmegaConf.copy_cache(cfg, whole)
        try:
            with ExitStack() as stack:
                name = f"{self.folder.parent.name}/{self.folder.name}"
                job = self.command.job(whole, folder, name)
                if in_slot:
                    slot = stack.enter_context(parallel.take_slot(self.folder, self.slots))
                    job = replace(job, slot=slot)
                ending = launch(job, control)
        except Exception as error:
            failure = as_failure(error, Placement())
            ending = Ending("failed", failure.exit_status, failure.message)
            if is_leader():
                record_refusal(folder, overrides, failure.message)
        if ending.error:
            log.error(ending.error)
        if ending.status == "stopped":  # the signal may have gone to one rank alone
            control.request_stop(signal.Signals(ending.exit_status - 128))
        return ending, _objective(job, ending) if ending.status == "finished" else math.nan


def _objective(job: Job, ending: Ending) -> float:
    metrics = ending.summary.get("metrics", {})
    name = job.config.sweep.metric or result_among(metrics)
    if job.config.sweep.metric and metrics and name not in metrics:
        log.warning(f"sweep.metric: the job did not log {name}. {suggest(name, metrics)}")
    value = metrics.get(name)
    return math.nan if value is None else float(value)
