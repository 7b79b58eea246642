"""mode=plan: the batch arithmetic of a job, for hardware that need not be present."""

import logging
from typing import Any

from launcher.batching.plan import StagePlan
from launcher.config.schema import Config
from launcher.distributed.topology import Topology
from launcher.jobs.job import Ending, Job
from launcher.storage import write_json
from launcher.tracking.console import show_table
from launcher.units import counted

log = logging.getLogger(__name__)


def run(job: Job, topology: Topology) -> Ending:
    config = job.config
    plan = config.schedule.batch_plan(topology.num_training_ranks)
    budget = _known_budget(config)
    iterations, trajectories = plan.totals(budget)
    stages = [_stage(stage, config) for stage in plan.outline(budget)]
    content = {
        "iterations": iterations,
        "trajectories": trajectories,
        "world_size": topology.world_size,
        "num_training_ranks": topology.num_training_ranks,
        "roles": [topology.role(rank) for rank in range(topology.world_size)],
        "stages": stages,
    }
    job.folder.mkdir(parents=True, exist_ok=True)
    write_json(job.folder / "plan.json", content)

    for line in describe_ranks(topology):
        log.info(line)
    rows = (["?" if value is None else f"{value:,}" for value in s.values()] for s in stages)
    show_table(("start", "batch", "per node", "micro-batches", "iterations"), rows, "right")
    if any(None in stage.values() for stage in stages):
        log.info("?: only the run can decide.")
    log.info(describe_budget(config, topology))
    log.info(f"Wrote {job.folder / 'plan.json'}")
    return Ending("finished", summary=content)


def describe_ranks(topology: Topology) -> list[str]:
    agents = f", {topology.num_agents} agents" if topology.num_agents > 1 else ""
    trainers = counted(topology.num_training_ranks, "training rank")
    roles = [f"  {line}" for line in topology.describe_roles()] if topology.world_size > 1 else []
    return [f"ranks: {topology.world_size} ({trainers}{agents})", *roles]


def describe_batches(config: Config, topology: Topology) -> list[str]:
    trainers = topology.num_training_ranks
    plan = config.schedule.batch_plan(trainers)
    lines = []
    for stage in plan.stages:
        per_node, extra = plan.cut(stage.batch_size)
        start = f" from {stage.start:,}" if len(plan.stages) > 1 else ""
        spread = f", and one more on the first {extra}" if extra else ""
        lines.append(
            f"batch{start}: {stage.batch_size} // {trainers} = {per_node} per rank{spread}"
        )
    return lines


def describe_budget(config: Config, topology: Topology) -> str:
    schedule = config.schedule
    plan = schedule.batch_plan(topology.num_training_ranks)
    iterations, trajectories = plan.totals(schedule.n_trajectories)
    limits = [f"{trajectories:,} trajectories in {iterations:,} iterations"] if iterations else []
    if schedule.n_env_steps:
        limits.append(f"{schedule.n_env_steps:,} environment steps")
    return "budget: " + ", or sooner at ".join(limits)


def total_iterations(config: Config, topology: Topology) -> int | None:
    return config.schedule.batch_plan(topology.num_training_ranks).totals(_known_budget(config))[0]


def _known_budget(config: Config) -> int | None:
    """With a budget in environment steps, the policy decides when the run ends."""
    return None if config.schedule.n_env_steps else config.schedule.n_trajectories


def _stage(stage: StagePlan, config: Config) -> dict[str, Any]:
    size = config.hardware.micro_batch_size
    pieces = None if size == "auto" else -(-stage.largest_share // (size or stage.largest_share))
    return {
        "start": stage.start,
        "batch_size": stage.batch_size,
        "per_node_batch_size": stage.per_node_batch_size,
        "micro_batches": pieces,
        "iterations": stage.iterations,
    }
