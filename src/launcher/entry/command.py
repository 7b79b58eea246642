"""A command, composed by Hydra into jobs."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, read_write

from launcher.config.compose import Loader, as_typed, to_config
from launcher.config.overrides import quote_free_text, refuse_sweeps
from launcher.config.source import PRIMARY
from launcher.entry.output_folder import configured_folder, output_folder
from launcher.jobs.job import Ending, Job
from launcher.launch.run import check_job, launch


@dataclass(frozen=True)
class Command:
    overrides: tuple[str, ...]
    config_dir: Path | None = None  # absolute, as is config_path
    config_name: str = PRIMARY
    config_path: Path | None = None

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.config_dir, self.config_path)

    @property
    def flags(self) -> tuple[str, ...]:
        named = {
            "--config-dir": self.config_dir,
            "--config-path": self.config_path,
            "--config-name": self.config_name != PRIMARY and self.config_name,
        }
        return tuple(f"{flag}={value}" for flag, value in named.items() if value)

    def compose(self) -> DictConfig:
        """Compose with all the overrides but those that sweep, which each job adds for itself."""
        overrides = [quote_free_text(override) for override in self.overrides]
        return self.loader.load_configuration(self.config_name, overrides, RunMode.MULTIRUN)

    def job(self, cfg: DictConfig, folder: Path, sweep: str | None = None) -> Job:
        """Turn one job's composed config into a checked job. It writes nothing."""
        with read_write(cfg.hydra):
            cfg.hydra.runtime.output_dir = str(folder)
        HydraConfig.instance().set_config(cfg)  # for ${hydra:...} in the user's config
        config, warnings = to_config(cfg, self.config_dir)
        overrides = tuple(as_typed(cfg.hydra.overrides.task))
        job = Job(config, config.resume or folder, overrides, self.flags, tuple(warnings), sweep)
        check_job(job)
        return job


def run_single(command: Command, cfg: DictConfig) -> Ending:
    """Run a command that is not a sweep, with Hydra's callbacks and job settings."""
    refuse_sweeps(as_typed(cfg.hydra.overrides.task))
    cfg.hydra.mode = RunMode.RUN
    job = command.job(cfg, configured_folder(cfg.hydra.run))
    if job.config.mode == "report":
        return launch(job)
    with output_folder(cfg.hydra.run, job.config.resume, job.config.mode != "plan") as folder:
        job = command.job(cfg, folder) if folder != job.folder else job
        callbacks = Callbacks(cfg)
        callbacks.on_run_start(config=cfg, config_name=command.config_name)
        context = HydraContext(command.loader, callbacks)
        result = run_job(lambda _: launch(job), cfg, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=cfg, config_name=command.config_name, job_return=result)
        ending: Ending = result.return_value  # raises what the job raised
        return replace(ending, summary=ending.summary | {"folder": str(job.folder)})
