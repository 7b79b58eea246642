"""mode=sample: draw objects from a trained run into Parquet shards.

Shard k holds a fixed range of indices, and appears whole or not at all. So any number of ranks
writes the same files, and a job that is launched again has only to write those that are missing.
"""

import io
import logging
import time
from contextlib import ExitStack
from functools import partial

from launcher.batching.plan import micro_batches, pieces
from launcher.control import Control, elected, votes_for
from launcher.distributed.ranks import Ranks
from launcher.errors import LauncherError
from launcher.files import SAMPLES
from launcher.jobs.job import Ending, Job
from launcher.jobs.outputs import open_outputs
from launcher.jobs.sample_summary import summarise
from launcher.jobs.trained import load_task, prepare
from launcher.storage import write_atomically
from launcher.training.micro_batch import MicroBatch

__all__ = ["prepare", "run"]

log = logging.getLogger(__name__)


def run(job: Job, ranks: Ranks, control: Control) -> Ending:
    options, world = job.config.sample, ranks.world
    task, _ = load_task(job, ranks)
    micro_batch = MicroBatch(job.config.hardware.fixed_micro_batch_size, ranks.rank)
    shards = pieces(range(options.n), options.shard_size or task.shard_size)
    paths = [job.folder / SAMPLES / f"part-{k:06}.parquet" for k in range(len(shards))]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    missing = world.broadcast([k for k, path in enumerate(paths) if not path.exists()])
    had = drawn = options.n - sum(len(shards[k]) for k in missing)
    lines = [f"Sampling {options.n:,} from {job.config.run}", *task.notes, f"ranks: {world.size}"]
    log.info(
        "\n  ".join([*lines, f"folder: {job.folder}", *[f"resumed: after {had:,}"] * (had > 0)])
    )

    with ExitStack() as stack:
        outputs = stack.enter_context(open_outputs(job, control)) if ranks.is_leader else None
        row: dict[str, float] = {"iteration": len(shards) - len(missing), "trajectories": drawn}
        start = time.monotonic()
        for turn in micro_batches(len(missing), world.size):
            control.beat()
            for k in missing[turn][ranks.rank :][:1]:
                draw = partial(task.draw, shards[k], options.temperature)
                content = io.BytesIO()
                micro_batch.retry(draw, len(shards[k]), undo=lambda: None).write_parquet(content)
                write_atomically(paths[k], content.getbuffer())
            stop = elected(ranks.trainers.sum(votes_for(control.stop)))
            drawn += sum(len(shards[k]) for k in missing[turn])
            elapsed = time.monotonic() - start
            row = {
                "iteration": len(shards) - len(missing) + turn.stop,
                "trajectories": drawn,
                "time/elapsed": elapsed,
                "time/trajectories_per_second": (drawn - had) / elapsed,
            }
            if drawn == options.n:
                break
            if outputs:
                outputs.log(row, drawn / options.n)
            if stop:
                if outputs:
                    outputs.status = "stopped"
                return Ending("stopped", 128 + stop)

        control.rest()
        if outputs:
            if absent := [path for path in paths if not path.exists()]:
                raise LauncherError(
                    f"Rank 0 cannot see {absent[0]}, which another rank wrote. A sampling job on "
                    "several machines needs its folder on a file system that they share."
                )
            outputs.log(row | summarise(paths, options.top_k, job.folder / "top.csv"), fraction=1.0)
            outputs.status = "finished"
    return Ending("finished")
