"""mode=evaluate: score a run's last checkpoint, without writing to the run."""

import logging

from launcher.control import Control
from launcher.distributed.ranks import Ranks
from launcher.jobs.job import Ending, Job
from launcher.jobs.outputs import open_outputs
from launcher.jobs.trained import load_task, prepare

__all__ = ["prepare", "run"]

log = logging.getLogger(__name__)


def run(job: Job, ranks: Ranks, control: Control) -> Ending:
    task, progress = load_task(job, ranks)
    ranks.world.barrier()
    if ranks.is_leader:
        size = job.config.hardware.fixed_micro_batch_size
        log.info(f"Evaluating {job.config.run} after iteration {progress['iteration']:,}")
        with open_outputs(job, control) as outputs:
            outputs.log({**progress, **task.evaluate(size)}, fraction=1.0)
            outputs.save_snapshot(task.snapshot(size), progress["iteration"])
            outputs.status = "finished"
    return Ending("finished")
