"""mode=evaluate: score a run's last checkpoint, without writing to the run."""

import logging
from dataclasses import replace

from launcher.control import Control
from launcher.distributed.ranks import Ranks
from launcher.distributed.topology import Topology
from launcher.errors import ConfigError, LauncherError
from launcher.jobs.assembly import require_same_inputs, trained_checkpoint, trained_task, try_task
from launcher.jobs.folder import RECORD
from launcher.jobs.job import Ending, Job, Prepared
from launcher.jobs.outputs import open_outputs
from launcher.storage import read_json
from launcher.training.task import Task

log = logging.getLogger(__name__)

_CHECKPOINT = "run (its last checkpoint)"


def prepare(job: Job, topology: Topology, on_gpu: bool) -> Prepared:
    """Check the run that the job reads, and tie the job to that run's present checkpoint."""
    if job.folder == job.config.run:
        raise ConfigError(f"hydra.run.dir: mode={job.config.mode} needs a folder of its own.")
    checkpoint = trained_checkpoint(job.config)
    prepared = try_task(job.config, on_gpu)
    require_same_inputs(job.config, prepared)
    return replace(prepared, fingerprint=prepared.fingerprint | {_CHECKPOINT: checkpoint.checksum})


def load_task(job: Job, ranks: Ranks) -> tuple[Task, dict[str, int]]:
    """Return the model that `prepare` checked, and how far it had trained."""
    task, checksum, progress = trained_task(job.config, ranks)
    record = read_json(job.folder / RECORD) if ranks.is_leader else None
    if record and record["fingerprint"][_CHECKPOINT] != checksum:
        raise LauncherError(f"run: {job.config.run} has trained on. Start again, in a new folder.")
    return task, {key: progress[key] for key in ("iteration", "trajectories", "env_steps")}


def run(job: Job, ranks: Ranks, control: Control) -> Ending:
    task, progress = load_task(job, ranks)
    ranks.world.barrier()
    if ranks.is_leader:
        size = job.config.hardware.micro_batch_size
        size = None if size == "auto" else size
        log.info(f"Evaluating {job.config.run} after iteration {progress['iteration']:,}")
        with open_outputs(job, control) as outputs:
            outputs.log({**progress, **task.evaluate(size)}, fraction=1.0)
            outputs.save_snapshot(task.snapshot(size), progress["iteration"])
            outputs.status = "finished"
    return Ending("finished")
