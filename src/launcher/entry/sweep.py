"""Hydra's multirun: checked before the first job, carried past failures, and summed up."""

import logging
import math
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from rich import box
from rich.table import Table

from launcher.config.compose import parse_overrides, quoted, to_config
from launcher.control import STOP_SIGNALS
from launcher.entry.command import Command, configured_folder, output_folder
from launcher.entry.sweep_job import SweepJob, SweepStopped
from launcher.errors import ConfigError
from launcher.jobs.folder import RECORD, locked
from launcher.jobs.job import COMMAND, Job
from launcher.launch import parallel, slurm
from launcher.launch.placement import given_placement, is_leader
from launcher.launch.resources import usable_cores
from launcher.launch.run import try_jobs
from launcher.storage import write_json
from launcher.tracking.console import show
from launcher.tracking.report import read_sweep, write_report

log = logging.getLogger(__name__)


def run_sweep(command: Command, cfg: DictConfig) -> int:
    """Run every job of a multirun, and return the exit status."""
    launcher, sweeper = cfg.hydra.launcher, cfg.hydra.sweeper
    is_grid = sweeper._target_.endswith("BasicSweeper")
    on_slurm = launcher._target_.endswith("SlurmLauncher")
    if (placement := given_placement()) and not (is_grid and "Basic" in launcher._target_):
        raise ConfigError(
            f"Under {placement.starter} each rank would run a sweep of its own, and they would not "
            f"agree on the jobs. Use Hydra's basic sweeper and launcher, or leave out "
            f"{placement.starter} and set hardware.nproc_per_node."
        )
    cfg.hydra.mode = RunMode.MULTIRUN

    with ExitStack() as stack:
        folder = stack.enter_context(output_folder(cfg.hydra.sweep))
        cfg.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted(folder)}")
        jobs = _checked_grid(command, cfg) if is_grid else []
        configs = [job.config for job in jobs] or [to_config(cfg, command.config_dir)[0]]
        if on_slurm:
            _fill_unset(cfg, "launcher", slurm.allocation(configs))
        if "max_failure_rate" in sweeper:
            _fill_unset(cfg, "sweeper", {"max_failure_rate": 1.0})
        if is_leader():
            if (folder / RECORD).exists():
                raise ConfigError(f"hydra.sweep.dir: {folder} holds a single job. Choose another.")
            stack.enter_context(locked(folder))
            parallel.stop_marker(folder).unlink(missing_ok=True)
            _write_listing(command, folder, jobs, configs[0].sweep)

        name = f"{folder.parent.name}/{folder.name}"
        task = SweepJob(command, folder, name, _slots(cfg, len(jobs)), on_slurm)
        stop = _sweep(command, cfg, task)
        if not is_leader() or configs[0].mode in ("plan", "report"):
            return stop or 0
        failed = _show_results(folder)
        if stop or (failed and is_grid):
            again = _shell_command(command, folder)
            log.info(f"To go on with the jobs that have not finished:\n  {again}")
        return stop or int(failed)


def _checked_grid(command: Command, cfg: DictConfig) -> list[Job]:
    fixed = [f"{key}={values}" for key, values in (cfg.hydra.sweeper.params or {}).items()]
    try:
        axes = parse_overrides([*fixed, *cfg.hydra.overrides.task])
        (grid,) = BasicSweeper.split_arguments(axes, max_batch_size=None)
    except HydraException as error:
        raise ConfigError(f"{error}. For a search, add hydra/sweeper=optuna.") from None
    jobs = []
    for number, overrides in enumerate(grid):
        try:
            composed = command.loader.load_sweep_config(cfg, list(overrides))
            composed.hydra.job.id = composed.hydra.job.num = number
            folder = configured_folder(composed.hydra.sweep) / str(composed.hydra.sweep.subdir)
            jobs.append(command.job(composed, folder.resolve()))
        except ConfigError as error:
            raise ConfigError(f"Job {number} ({' '.join(overrides)}): {error}") from None
    if len({job.folder for job in jobs}) < len(jobs):
        raise ConfigError(
            "hydra.sweep.subdir: it gives several jobs one folder. Add ${hydra.job.num}."
        )
    try_jobs(jobs)
    return jobs


def _fill_unset(cfg: DictConfig, section: str, values: dict[str, Any]) -> None:
    """Give a plug-in's settings these values, where the user has left them at their defaults."""
    node = cfg.hydra[section]
    defaults = OmegaConf.structured(OmegaConf.get_type(node))
    named = {override.lstrip("+").partition("=")[0] for override in cfg.hydra.overrides.hydra}
    for key, value in values.items():
        if node[key] == defaults[key] and f"hydra.{section}.{key}" not in named:
            node[key] = value


def _slots(cfg: DictConfig, n_jobs: int) -> int:
    """Return how many jobs joblib runs at once. It counts a negative number back from the cores."""
    workers = cfg.hydra.launcher.get("n_jobs", 1)
    workers = workers if workers > 0 else usable_cores() + 1 + workers
    return max(1, min(workers, n_jobs or cfg.hydra.sweeper.get("n_jobs", math.inf)))


def _sweep(command: Command, cfg: DictConfig, task: SweepJob) -> int | None:
    """Hand over to Hydra's sweeper. Returns the exit status of a stop, if there was one."""
    callbacks = Callbacks(cfg)
    callbacks.on_multirun_start(config=cfg, config_name=command.config_name)
    context = HydraContext(command.loader, callbacks)
    sweeper = Plugins.instance().instantiate_sweeper(
        hydra_context=context, task_function=task, config=cfg
    )
    if isinstance(sweeper, BasicSweeper):
        # It would compose every job once more, to find less than `_checked_grid` has.
        sweeper.validate_batch_is_legal = lambda batch: None  # type: ignore[method-assign]
    try:
        with slurm.cancelled_on_interrupt(task.folder) if task.on_slurm else _noting_stops(task):
            sweeper.sweep(arguments=list(cfg.hydra.overrides.task))
    except SweepStopped as stopped:
        return stopped.exit_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        # Jobs report their own failures. This is the scheduler's or the sweeper's.
        log.error(f"The sweep ended early: {type(error).__name__}: {error}")
        return task.stop or 1
    callbacks.on_multirun_end(config=cfg, config_name=command.config_name)
    with suppress(OSError, ValueError):
        return task.stop or int(parallel.stop_marker(task.folder).read_text())
    return task.stop


@contextmanager
def _noting_stops(task: SweepJob) -> Iterator[None]:
    """Take the signals that arrive between jobs, or while jobs run in other processes."""

    def note(number: int, frame: FrameType | None) -> None:
        if task.stop and number == signal.SIGINT:
            raise KeyboardInterrupt
        task.stop = task.stop or 128 + number
        parallel.stop_marker(task.folder).write_text(str(task.stop))

    # Under torchrun the ranks must stop together, which only a job's iteration can arrange.
    previous = {} if given_placement() else {n: signal.signal(n, note) for n in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _write_listing(command: Command, folder: Path, jobs: list[Job], options: Any) -> None:
    def place(job: Job) -> str:
        return str(
            job.folder.relative_to(folder) if job.folder.is_relative_to(folder) else job.folder
        )

    listing = {
        "command": _shell_command(command, folder),
        "metric": options.metric,
        "goal": options.goal,
        "jobs": [
            {"number": number, "folder": place(job), "overrides": list(job.overrides)}
            for number, job in enumerate(jobs)
        ],
    }
    write_json(folder / "sweep.json", listing)


def _shell_command(command: Command, folder: Path) -> str:
    others = [o for o in command.overrides if not o.startswith("hydra.sweep.dir=")]
    return f"{COMMAND} -m {shlex.join([*command.flags, *others, f'hydra.sweep.dir={folder}'])}"


def _show_results(folder: Path) -> bool:
    """Print the table of jobs and write the report. Returns whether any job is unfinished."""
    rows = read_sweep(folder)
    shared = set.intersection(*(set(row.overrides) for row in rows)) if len(rows) > 1 else set()
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in ("job", "overrides", "status", "result"):
        table.add_column(header, overflow="fold")
    for row in rows:
        result = "" if row.result is None else f"{row.result:.4g}"
        overrides = " ".join(override for override in row.overrides if override not in shared)
        error = row.error.splitlines()[0] if row.error else None
        table.add_row(str(row.number), overrides, row.status, error or result)
    show(table)
    log.info(f"Report: {write_report(folder)}")
    return any(row.status != "finished" for row in rows)
