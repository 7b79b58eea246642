"""The loop: iterate, then log, evaluate and checkpoint when each is due."""

import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from launcher.config.schema import Config
from launcher.control import Control
from launcher.training.trainer import Outcome, Trainer


class Tracker(Protocol):
    """Where rank 0 puts what the loop produces."""

    def log(self, row: Mapping[str, float], fraction: float) -> None: ...

    def save(self, state: Mapping[str, Any], snapshot: Mapping[str, Any] | None) -> None: ...


def train(
    trainer: Trainer,
    config: Config,
    control: Control,
    tracker: Tracker | None,
    after_iteration: Callable[[], None] = lambda: None,
) -> signal.Signals | None:
    """Train until the budget is used or a signal arrives, and return that signal."""
    progress, stopwatch = trainer.progress, trainer.stopwatch
    logged = replace(progress)
    saved_at = time.monotonic()
    began = saved_at - progress.elapsed
    longest_unsaved = config.checkpoint.seconds or float("inf")
    stopwatch.restart()

    while not trainer.done:
        control.beat()
        outcome = trainer.iterate(control.stop, time.monotonic() - saved_at > longest_unsaved)
        last = trainer.done
        evaluating = last or progress.iteration % config.eval.every == 0
        leaving = last or outcome.stop is not None

        if leaving or evaluating or progress.iteration % config.log.every == 0:
            row = _metrics(trainer, outcome, evaluating)
            stopwatch.lap("logging")
            progress.elapsed = time.monotonic() - began
            iterations = progress.iteration - logged.iteration
            row |= {f"time/{phase}": s / iterations for phase, s in stopwatch.take().items()}
            row["time/elapsed"] = progress.elapsed
            row["time/trajectories_per_second"] = (progress.trajectories - logged.trajectories) / (
                progress.elapsed - logged.elapsed
            )
            logged = replace(progress)
            if tracker:
                tracker.log(row, progress.fraction(config.schedule))

        if leaving or outcome.checkpoint or progress.iteration % config.checkpoint.every == 0:
            control.beat()
            progress.elapsed = time.monotonic() - began
            snapshot = _snapshot(trainer) if last else None
            state = trainer.state_dict()
            if tracker and state:
                tracker.save(state, snapshot)
            saved_at = time.monotonic()

        after_iteration()
        stopwatch.lap("logging")
        if outcome.stop and not last:
            return outcome.stop
    return None


def _metrics(trainer: Trainer, outcome: Outcome, evaluating: bool) -> dict[str, float]:
    """Return the row for this iteration. Only rank 0's is complete."""
    ranks, task, progress = trainer.ranks, trainer.task, trainer.progress
    own = outcome.metrics[ranks.agent_index] | task.report(evaluating)
    if evaluating and ranks.leads_agent:
        own |= task.evaluate(trainer.micro_batch.size)

    row: dict[str, float] = {
        "iteration": progress.iteration,
        "trajectories": progress.trajectories,
        "env_steps": progress.env_steps,
        "batch_size": outcome.share.batch_size,
        "per_node_batch_size": outcome.share.per_node_batch_size,
        "ranks/world_size": ranks.topology.world_size,
        "ranks/training": ranks.topology.num_training_ranks,
        "train/lr": task.parameters.lr * outcome.lr_scale,
    }
    if ranks.topology.num_agents == 1:
        return row | own
    agents = [part for part in ranks.trainers.gather(own if ranks.leads_agent else {}) if part]
    for number, metrics in enumerate(agents):
        for name in ("train/loss", "train/log_z", task.reward_metric, "eval/l1", "eval/return"):
            if name in metrics:
                row[f"agents/{number}/{name.partition('/')[2]}"] = metrics[name]
    return row | (agents[trainer.sync.lead_agent] if agents else {}) | trainer.sync.report()


def _snapshot(trainer: Trainer) -> dict[str, Any]:
    ranks = trainer.ranks
    source = ranks.topology.trainers_of(trainer.sync.lead_agent)[0]
    snapshot = trainer.task.snapshot(trainer.micro_batch.size) if ranks.rank == source else {}
    return ranks.trainers.broadcast(snapshot, source)
