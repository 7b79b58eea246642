"""Runs one job: in this process, on ranks that it starts, or as a rank that others started."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from launcher.config.checks import check_batches, check_config
from launcher.config.schema import Config
from launcher.control import Control
from launcher.errors import ConfigError
from launcher.jobs.folder import check_same_job, claimed
from launcher.jobs.job import Ending, Job
from launcher.launch.conclusion import already_finished, conclude
from launcher.launch.forkserver import warm_up
from launcher.launch.placement import Placement, given_placement, is_leader
from launcher.launch.rank import Assignment, Failure, mode_module, run_rank
from launcher.launch.resources import (
    likely_gpus,
    ranks_per_node,
    resources_of,
    topology_of,
    usable_gpus,
)

log = logging.getLogger(__name__)


def check_job(job: Job) -> None:
    """Make every check that needs no torch."""
    config = job.config
    check_config(config)
    if config.mode == "report":
        return
    gpus = _likely_gpus(config)
    # Only torch can count GPUs for certain. Where the ranks depend on it, the check waits.
    if given_placement() or not (gpus and config.hardware.nproc_per_node == "auto"):
        check_batches(config, _world_size(config, gpus))
    if config.mode == "plan":
        return
    if config.hardware.nnodes > 1 and not given_placement() and config.cluster.name == "local":
        raise ConfigError(
            f"hardware.nnodes: the launcher starts ranks on this machine only. For "
            f"{config.hardware.nnodes} nodes, use cluster=slurm, or torchrun on each of them. "
            "To run here, set hardware.nnodes=1."
        )
    if not given_placement():  # rank 0 must not leave before it can tell the others why
        check_same_job(job)


def try_jobs(jobs: list[Job]) -> None:
    """Make the checks that need torch for a whole grid, once for each task in it."""
    tried = set()
    for number, job in enumerate(jobs):
        config = job.config
        task = repr((config.env, config.algorithm, config.policy, config.engine, config.run))
        local = config.cluster.name == "local"
        if not config.starts_ranks:
            continue
        with naming_job(number, job.overrides):
            mode = mode_module(config.mode)
            gpus = usable_gpus(config.hardware, job.slot) if local else []
            if task not in tried or job.folder.exists():
                topology = topology_of(config, _world_size(config, len(gpus)))
                prepared = mode.prepare(job, topology, on_gpu=bool(gpus))
                check_same_job(job, prepared)
                tried.add(task)


@contextmanager
def naming_job(number: int, overrides: Sequence[str]) -> Iterator[None]:
    """Say which job of a sweep an error is about."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"Job {number} ({' '.join(overrides)}): {error}") from None


def launch(job: Job, control: Control | None = None) -> Ending:
    """Run a job that `check_job` has passed. A `ConfigError` means that no rank has started."""
    config = job.config
    for warning in job.warnings:
        log.warning(warning)
    if not config.starts_ranks:
        return _answer(job) if is_leader() else Ending("finished")
    if placement := given_placement():
        from launcher.launch.joined import run_joined

        _warn_of_batches(config, placement.world_size)
        return run_joined(job, placement, control or Control())
    return _run_here(job, control or Control())


def _answer(job: Job) -> Ending:
    """Run a mode that needs neither ranks nor torch."""
    if job.config.mode == "report":
        from launcher.tracking.report import write_report

        assert job.config.run is not None
        log.info(f"Wrote {write_report(job.config.run)}")
        return Ending("finished")
    from launcher.jobs import plan

    size = _world_size(job.config, _likely_gpus(job.config))
    _warn_of_batches(job.config, size)
    return plan.run(job, topology_of(job.config, size))


def _run_here(job: Job, control: Control) -> Ending:
    from launcher.launch.supervisor import supervise

    config, hardware = job.config, job.config.hardware
    # On Slurm each job of a sweep has a process to itself already.
    in_sweep = job.sweep is not None and config.cluster.name == "local"
    if _needs_children(config, ranks_per_node(config, likely_gpus(hardware)), in_sweep):
        warm_up()
    mode = mode_module(config.mode)
    gpus = usable_gpus(hardware, job.slot)
    size = ranks_per_node(config, len(gpus))
    _warn_of_batches(config, size)
    topology = topology_of(config, size)
    placements = [Placement(rank, size, rank, size) for rank in range(size)]
    assignments = [
        Assignment(job, topology, p, resources_of(config, topology, p, gpus, job.slot))
        for p in placements
    ]
    prepared = mode.prepare(job, topology, on_gpu=bool(gpus))

    # Until here there is nothing to save, and a signal has its usual effect.
    with control.listening(), claimed(job, prepared) as finished:
        if finished:
            return already_finished(job, finished)
        for warning in prepared.warnings:
            log.warning(warning)
        if not _needs_children(config, size, in_sweep):
            return conclude(job, topology, prepared, run_rank(assignments[0], None, control))
        result = supervise(assignments, control)
        for restart in range(1, hardware.max_restarts + 1):
            if not isinstance(result, Failure) or result.repeatable or control.stop:
                break
            log.warning(f"{result.message}\nRestart {restart} of {hardware.max_restarts}.")
            result = supervise(assignments, control)
        return conclude(job, topology, prepared, result)


def _needs_children(config: Config, ranks: int, in_sweep: bool) -> bool:
    """One rank needs no child, unless this process has to outlive a crash of that rank."""
    return ranks > 1 or config.hardware.max_restarts > 0 or in_sweep


def _world_size(config: Config, gpus: int) -> int:
    if placement := given_placement():
        return placement.world_size
    return ranks_per_node(config, gpus) * config.hardware.nnodes


def _likely_gpus(config: Config) -> int:
    """This machine's GPUs say nothing about a job that goes to Slurm."""
    return likely_gpus(config.hardware) if config.cluster.name == "local" else 0


def _warn_of_batches(config: Config, world_size: int) -> None:
    for warning in check_batches(config, world_size):
        log.warning(warning)
