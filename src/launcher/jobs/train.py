"""mode=train."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from launcher.config.schema import Config
from launcher.control import Control
from launcher.distributed.ranks import MIN_START_UP_SECONDS, Ranks
from launcher.distributed.topology import Topology
from launcher.jobs import plan
from launcher.jobs.assembly import build_task, try_task
from launcher.jobs.job import Ending, Job, Prepared
from launcher.jobs.outputs import open_outputs
from launcher.replay.buffer import Buffer
from launcher.replay.local import LocalReplay
from launcher.replay.protocol import Replay
from launcher.replay.remote import RemoteReplay, serve
from launcher.training.checkpoints import load_checkpoint
from launcher.training.loop import train
from launcher.training.memory import agree_on_micro_batch
from launcher.training.profiler import profiling
from launcher.training.trainer import Trainer
from launcher.units import parse_bytes

log = logging.getLogger(__name__)


def prepare(job: Job, topology: Topology, on_gpu: bool) -> Prepared:
    prepared = try_task(job.config, on_gpu)
    agents = {"sync.num_agent_groups": str(topology.num_agents)}
    return replace(prepared, fingerprint=prepared.fingerprint | agents)


def run(job: Job, ranks: Ranks, control: Control) -> Ending:
    config, topology = job.config, ranks.topology
    checkpoint = load_checkpoint(job.folder, set_aside=True) if ranks.is_leader else None
    saved = ranks.world.broadcast(checkpoint and checkpoint.state)
    if not ranks.is_trainer:
        return _serve_buffer(config, ranks, saved)

    replay = _build_replay(config, ranks)
    trainer = Trainer(config, ranks, build_task(config, ranks, replay), replay)
    if saved:
        trainer.load_state_dict(saved)
    del checkpoint, saved
    _banner(job, trainer)
    if config.hardware.micro_batch_size == "auto":
        _find_micro_batch(config, trainer)
    ranks.world.barrier()  # start-up ends here, and with it the longer timeout

    progress = trainer.progress
    with ExitStack() as stack:
        outputs = None
        if ranks.is_leader:
            total = plan.total_iterations(config, topology)
            outputs = stack.enter_context(open_outputs(job, control, progress.iteration, total))
        trace = job.folder / "trace.json" if config.profile and ranks.is_leader else None
        stop = train(trainer, config, control, outputs, stack.enter_context(profiling(trace)))
        if replay:
            replay.close()
        # No rank may leave while another could still be reading from it.
        ranks.world.barrier()
        ending = Ending("stopped", 128 + stop) if stop else Ending("finished")
        if outputs:
            outputs.status = ending.status
    summary = {
        "iterations": progress.iteration,
        "trajectories": progress.trajectories,
        "env_steps": progress.env_steps,
        "micro_batch_size": trainer.micro_batch.size,
        "lead_agent": trainer.sync.lead_agent,
    }
    return replace(ending, summary=summary)


def _build_replay(config: Config, ranks: Ranks) -> Replay | None:
    if config.replay.name == "none":
        return None
    if ranks.topology.buffer_ranks:
        return RemoteReplay(ranks.rank, ranks.topology, config.hardware.timeout)
    return LocalReplay(Buffer(config.replay, config.seed, ranks.rank, ranks.trainers.size))


def _serve_buffer(config: Config, ranks: Ranks, saved: dict[str, Any] | None) -> Ending:
    buffers = ranks.topology.buffer_ranks
    buffer = Buffer(config.replay, config.seed, buffers.index(ranks.rank), len(buffers))
    ranks.world.barrier()
    # Longer than the trainers' own timeout, so that they notice a hung trainer first.
    timeout = config.hardware.timeout + MIN_START_UP_SECONDS
    serve(buffer, ranks.topology.clients_of(ranks.rank), timeout, saved["replay"] if saved else ())
    ranks.world.barrier()
    return Ending("finished")


def _find_micro_batch(config: Config, trainer: Trainer) -> None:
    ranks, limit = trainer.ranks, config.hardware.memory_limit
    batch_plan = config.schedule.batch_plan(ranks.topology.num_training_ranks)
    largest = batch_plan.largest_share(config.schedule.n_trajectories)
    trainer.micro_batch.size = agree_on_micro_batch(
        lambda size: trainer.task.rehearse(size, waiting=largest - size),
        ranks,
        largest,
        parse_bytes(limit) if limit else None,
    )
    trainer.adam.zero_grad()
    log.info(f"micro-batch: {trainer.micro_batch.size:,}")


def _banner(job: Job, trainer: Trainer) -> None:
    config, ranks, progress = job.config, trainer.ranks, trainer.progress
    size = trainer.micro_batch.size
    lines = [
        f"Training {config.algorithm.name} on {ranks.device.type}, {config.hardware.precision}",
        *trainer.task.notes,
        *plan.describe_ranks(ranks.topology),
        *plan.describe_batches(config, ranks.topology),
        *([f"micro-batch: {size:,}"] if size else []),
        plan.describe_budget(config, ranks.topology),
        f"folder: {job.folder}",
    ]
    if progress.iteration:
        lines.append(
            f"resumed: after iteration {progress.iteration:,}, at {progress.trajectories:,}"
        )
    log.info("\n  ".join(lines))
