"""The last things that a job does: its summary, its report and its closing words."""

import logging
import signal
from dataclasses import replace
from typing import Any

from launcher.distributed.topology import Topology
from launcher.errors import ConfigError, LauncherError
from launcher.files import CHECKPOINTS, SUMMARY
from launcher.jobs.job import Ending, Job, Prepared
from launcher.jobs.provenance import provenance
from launcher.launch.rank import Failure
from launcher.storage import FORMAT_VERSION, write_json
from launcher.tracking.metrics_file import last_values

log = logging.getLogger(__name__)


def conclude(
    job: Job, topology: Topology, prepared: Prepared, result: Ending | Failure, leader: bool = True
) -> Ending:
    """Only the `leader`, which holds the folder, writes to it."""
    ending = result
    if isinstance(ending, Failure):
        ending = Ending("failed", ending.exit_status, ending.message)
    if not leader:
        return ending

    metrics = last_values(job.folder)
    summary = {
        "format_version": FORMAT_VERSION,
        "status": ending.status,
        "error": ending.error,
        "iterations": metrics.get("iteration", 0),
        "trajectories": metrics.get("trajectories", 0),
        "env_steps": metrics.get("env_steps", 0),
        "world_size": topology.world_size,
        "num_training_ranks": topology.num_training_ranks,
        "per_node_batch_size": metrics.get("per_node_batch_size"),
        "micro_batch_size": job.config.hardware.fixed_micro_batch_size,
        "engine": prepared.engine,
        **ending.summary,
        "metrics": metrics,
        **provenance(),
    }
    try:
        write_json(job.folder / SUMMARY, summary)
        if job.config.log.report:
            from launcher.tracking.report import write_report

            write_report(job.folder)
    except LauncherError as error:
        if ending.status != "failed":  # otherwise this is the same full disk again
            ending = Ending("failed", error.exit_status, str(error))

    if ending.status == "finished":
        log.info(f"Finished. The results are in {job.folder}")
    elif ending.status == "stopped":
        name = signal.Signals(ending.exit_status - 128).name
        log.info(f"Stopped by {name}, with nothing lost. To continue:\n  {job.resume_command}")
    elif ending.exit_status != ConfigError.exit_status and any(
        (job.folder / CHECKPOINTS).glob("*.pt")
    ):
        hint = f"To continue from the last checkpoint:\n  {job.resume_command}"
        ending = replace(ending, error=f"{ending.error}\n{hint}")
    return replace(ending, summary=summary)


def already_finished(job: Job, summary: dict[str, Any]) -> Ending:
    more = f" To train on:\n  {job.resume_command} schedule.n_trajectories=N"
    if job.config.schedule.n_env_steps:
        more = more.replace("n_trajectories", "n_env_steps")
    log.info(f"{job.folder} has already finished.{more if job.config.mode == 'train' else ''}")
    return Ending("finished", summary=summary)
