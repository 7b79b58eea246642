"""Hydra's multirun: checked before the first job, carried past failures, and summed up."""

import logging
import math
import signal
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from launcher.config.compose import as_typed, to_config
from launcher.config.overrides import parse_overrides, quoted
from launcher.config.schema import Config, SweepConfig
from launcher.control import Control
from launcher.entry.command import Command
from launcher.entry.output_folder import configured_folder, output_folder
from launcher.entry.sweep_job import SweepJob, SweepStopped
from launcher.entry.sweep_results import shell_command, show_results, write_listing
from launcher.errors import ConfigError
from launcher.files import RECORD
from launcher.jobs.job import Job
from launcher.jobs.lock import locked
from launcher.launch import parallel, slurm
from launcher.launch.forkserver import warm_up
from launcher.launch.placement import given_placement, is_leader
from launcher.launch.resources import usable_cores
from launcher.launch.run import naming_job, try_jobs
from launcher.tracking.metrics import goal_of
from launcher.units import counted

log = logging.getLogger(__name__)


def run_sweep(command: Command, cfg: DictConfig) -> int:
    """Run every job of a multirun, and return the exit status."""
    is_grid = cfg.hydra.sweeper._target_.endswith("BasicSweeper")
    on_slurm = cfg.hydra.launcher._target_.endswith("SlurmLauncher")
    if (placement := given_placement()) and not (is_grid and _runs_jobs_itself(cfg)):
        raise ConfigError(
            f"Under {placement.starter} each rank would run a sweep of its own, and they would not "
            f"agree on the jobs. Use Hydra's basic sweeper and launcher, or leave out "
            f"{placement.starter} and set hardware.nproc_per_node."
        )
    if "hydra.run.dir" in _named(cfg):
        log.warning("hydra.run.dir has no effect in a sweep or on Slurm. Set hydra.sweep.dir.")
    cfg.hydra.mode = RunMode.MULTIRUN

    with output_folder(cfg.hydra.sweep) as folder, ExitStack() as held:
        cfg.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted(folder)}")
        with ExitStack() as agreed:
            if placement:
                from launcher.launch.rendezvous import Rendezvous

                meeting = agreed.enter_context(Rendezvous(placement))
                meeting.require_same({"the sweep": counted(len(_grid(cfg)), "job")})
                agreed.enter_context(meeting.sharing_refusals())
            jobs = _checked_grid(command, cfg) if is_grid else []
            configs = [job.config for job in jobs] or [to_config(cfg, command.config_dir)[0]]
            if on_slurm:
                _fill_unset(cfg, "launcher", slurm.allocation(configs))
            options = _direct_search(cfg, configs[0])
            if is_leader():
                _claim(folder, held)
                write_listing(command, folder, jobs, options)

        control = Control(on_stop=None if placement else partial(parallel.mark_stopped, folder))
        task = SweepJob(command, folder, control, _slots(cfg, len(jobs)), on_slurm, is_grid)
        completed = _sweep(command, cfg, task)
        failed = not completed
        if is_leader() and configs[0].starts_ranks:
            failed |= show_results(folder)
            if control.stop or (failed and is_grid):
                again = shell_command(command, folder)
                log.info(f"To go on with the jobs that have not finished:\n  {again}")
        return 128 + control.stop if control.stop else int(failed)


def _runs_jobs_itself(cfg: DictConfig) -> bool:
    return bool(cfg.hydra.launcher._target_.endswith("BasicLauncher"))


def _named(cfg: DictConfig) -> set[str]:
    """Return the keys of Hydra's own that the command line sets."""
    return {o.lstrip("+").partition("=")[0] for o in as_typed(cfg.hydra.overrides.hydra)}


def _grid(cfg: DictConfig) -> list[list[str]]:
    params = as_typed(cfg.hydra.sweeper)["params"] or {}
    fixed = [f"{key}={values}" for key, values in params.items()]
    try:
        axes = parse_overrides([*fixed, *as_typed(cfg.hydra.overrides.task)])
        (grid,) = BasicSweeper.split_arguments(axes, max_batch_size=None)
    except HydraException as error:
        raise ConfigError(f"{error}. For a search, add hydra/sweeper=optuna.") from None
    return grid


def _checked_grid(command: Command, cfg: DictConfig) -> list[Job]:
    jobs = []
    for number, overrides in enumerate(_grid(cfg)):
        with naming_job(number, overrides):
            composed = command.loader.load_sweep_config(cfg, list(overrides))
            composed.hydra.job.id = composed.hydra.job.num = number
            folder = configured_folder(composed.hydra.sweep) / str(composed.hydra.sweep.subdir)
            jobs.append(command.job(composed, folder.resolve()))
    if len({job.folder for job in jobs}) < len(jobs):
        raise ConfigError(
            "hydra.sweep.subdir: it gives several jobs one folder. Add ${hydra.job.num}."
        )
    if _runs_jobs_itself(cfg) and not given_placement() and jobs[0].config.starts_ranks:
        warm_up()
    try_jobs(jobs)
    return jobs


def _direct_search(cfg: DictConfig, config: Config) -> SweepConfig:
    """Have Optuna pursue the sweep's goal, or the sweep report Optuna's. Returns that goal."""
    sweeper, options = cfg.hydra.sweeper, config.sweep
    if not sweeper._target_.endswith("OptunaSweeper"):
        return options
    metric = options.metric or ("eval/return" if str(config.algorithm.name) == "ppo" else "")
    goal = options.goal or goal_of(metric)
    _fill_unset(cfg, "sweeper", {"max_failure_rate": 1.0, "direction": goal})
    if sweeper.sampler.get("seed", 0) is None:
        # Launched again, the search then proposes the same trials, and finds them finished.
        sweeper.sampler.seed = config.seed
    return replace(options, goal=getattr(sweeper.direction, "name", sweeper.direction))


def _fill_unset(cfg: DictConfig, section: str, values: dict[str, Any]) -> None:
    """Give a plug-in's settings these values, where the user has left them at their defaults."""
    node = cfg.hydra[section]
    defaults = OmegaConf.structured(OmegaConf.get_type(node))
    for key, value in values.items():
        if node[key] == defaults[key] and f"hydra.{section}.{key}" not in _named(cfg):
            node[key] = value


def _claim(folder: Path, held: ExitStack) -> None:
    if (folder / RECORD).exists():
        raise ConfigError(f"hydra.sweep.dir: {folder} holds a single job. Choose another.")
    held.enter_context(locked(folder))
    parallel.clear_marks(folder)
    held.callback(parallel.clear_marks, folder)


def _slots(cfg: DictConfig, n_jobs: int) -> int:
    """Return how many jobs joblib runs at once. It counts a negative number back from the cores."""
    workers = cfg.hydra.launcher.get("n_jobs", 1)
    workers = workers if workers > 0 else usable_cores() + 1 + workers
    return max(1, min(workers, n_jobs or cfg.hydra.sweeper.get("n_jobs", math.inf)))


def _sweep(command: Command, cfg: DictConfig, task: SweepJob) -> bool:
    """Hand over to Hydra's sweeper. Returns whether it came to its end."""
    callbacks = Callbacks(cfg)
    callbacks.on_multirun_start(config=cfg, config_name=command.config_name)
    context = HydraContext(command.loader, callbacks)
    sweeper = Plugins.instance().instantiate_sweeper(
        hydra_context=context, task_function=task, config=cfg
    )
    if isinstance(sweeper, BasicSweeper):
        # It would compose every job once more, to find less than `_checked_grid` has.
        sweeper.validate_batch_is_legal = lambda batch: None  # type: ignore[method-assign]
    _stop_between_batches(getattr(sweeper, "sweeper", sweeper).launcher, task)
    try:
        with slurm.attending(task.folder) if task.on_slurm else task.control.listening():
            sweeper.sweep(arguments=as_typed(cfg.hydra.overrides.task))
    except SweepStopped:
        return False
    except KeyboardInterrupt:
        task.control.request_stop(signal.SIGINT)
        return False
    except Exception as error:
        # Jobs report their own failures. This is the scheduler's or the sweeper's.
        log.error(f"The sweep ended early: {type(error).__name__}: {error}")
        return False
    callbacks.on_multirun_end(config=cfg, config_name=command.config_name)
    return True


def _stop_between_batches(launcher: Any, task: SweepJob) -> None:
    """Keep a search from taking the jobs that a stop cut short for failures, and going on."""
    launch_batch = launcher.launch

    def launch(*arguments: Any, **options: Any) -> Any:
        returns = launch_batch(*arguments, **options)
        task.control.stop = task.control.stop or parallel.marked_stop(task.folder)
        if task.control.stop:
            raise SweepStopped
        return returns

    launcher.launch = launch
