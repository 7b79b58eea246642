"""One trainer's state, and the iteration that advances it."""

import math
import signal
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from launcher.batching.plan import Share
from launcher.config.schema import Config
from launcher.control import elected, votes_for
from launcher.distributed.ranks import Ranks
from launcher.errors import LauncherError
from launcher.replay.protocol import Replay
from launcher.training.adam import Adam
from launcher.training.micro_batch import MicroBatch
from launcher.training.parameters import portable
from launcher.training.progress import Progress, decayed
from launcher.training.stopwatch import Stopwatch
from launcher.training.sync import build_sync
from launcher.training.task import Iteration, Task

# Steps travel as two digits in this base, so that their sum stays exact in a float32 buffer.
_DIGIT = 4096


class Outcome(NamedTuple):
    """What all trainers know after an iteration."""

    share: Share
    metrics: list[dict[str, float]]  # for each agent
    lr_scale: float
    stop: signal.Signals | None
    checkpoint: bool


class Trainer:
    def __init__(self, config: Config, ranks: Ranks, task: Task, replay: Replay | None) -> None:
        self.ranks, self.task, self.replay = ranks, task, replay
        self.progress = Progress()
        self.stopwatch = Stopwatch()
        self.adam = Adam(task.parameters, task.grad_clip, task.adam_eps)
        self.sync = build_sync(config.sync, config.seed, ranks, task, self.adam)
        self.micro_batch = MicroBatch(config.hardware.fixed_micro_batch_size, ranks.rank)
        self._schedule = config.schedule
        self._plan = config.schedule.batch_plan(ranks.topology.num_training_ranks)
        self._names = (*task.metric_names, "train/grad_norm")

    @property
    def done(self) -> bool:
        return self.progress.fraction(self._schedule) >= 1

    def iterate(self, stop: signal.Signals | None, checkpoint: bool) -> Outcome:
        """Run one iteration. Any rank's wish to stop or to checkpoint comes back on all."""
        task, ranks, progress, lap = self.task, self.ranks, self.progress, self.stopwatch.lap
        share = self._plan.share(progress.trajectories, ranks.rank, ranks.agent.ranks)
        fraction = progress.fraction(self._schedule)
        lr_scale = decayed(self._schedule.lr_decay, fraction)
        iteration = Iteration(share, progress.trajectories, fraction, self.sync.exploration)
        in_pieces = partial(
            self.micro_batch.retry, count=len(share.indices), undo=self.adam.zero_grad
        )

        batch = in_pieces(partial(task.collect, iteration))
        lap("sampling")
        flags = [*divmod(batch.env_steps, _DIGIT), checkpoint, *votes_for(stop)]
        history: list[list[float]] = []
        for update in task.updates(batch):
            lap("communication")
            totals = in_pieces(partial(task.statistics, update))
            if totals is not None:
                lap("backward")
                totals = ranks.agent.sum(totals)
                lap("communication")
            sums = in_pieces(partial(task.accumulate, update, totals))
            lap("backward")
            # The flags ride with the gradients: one all-reduce for each update.
            sums = task.parameters.reduce(ranks.agent, np.array([*sums, *flags]))
            lap("communication")
            grad_norm = self.adam.grad_norm()
            self._require_finite(sums[0], grad_norm, first=not (progress.iteration or history))
            self.adam.step(lr_scale, grad_norm)
            history.append([*sums[: -len(flags)].tolist(), grad_norm])
            lap("optimizer")

        means = [sum(column) / len(history) for column in zip(*history, strict=True)]
        by_agent, agreed = self._tell_other_agents(means, sums[-len(flags) :])
        high, low, checkpoints, *stops = agreed.tolist()
        progress.iteration += 1
        progress.trajectories += share.batch_size
        progress.env_steps += int(high) * _DIGIT + int(low)
        metrics = [dict(zip(self._names, values, strict=True)) for values in by_agent]
        if len(metrics) > 1:
            scores = np.array([self.sync.score(agent) for agent in metrics])
            self.sync.after_iteration(progress.iteration, scores, self.done)
        lap("communication")
        return Outcome(share, metrics, lr_scale, elected(stops), checkpoints > 0)

    def state_dict(self) -> dict[str, Any] | None:
        """Gather a checkpoint on rank 0. All trainers call it together."""
        part: dict[str, Any] = {"replay": self.replay.state() if self.replay else {}}
        task_state = self.task.state_dict()
        if self.ranks.leads_agent:
            weights = {name: portable(v) for name, v in self.task.model.state_dict().items()}
            part["agent"] = {"model": weights, "adam": self.adam.state_dict(), "task": task_state}
        parts = self.ranks.trainers.gather(part)
        if not self.ranks.is_leader:
            return None
        return {
            "progress": asdict(self.progress),
            "agents": [part["agent"] for part in parts if "agent" in part],
            "lead_agent": self.sync.lead_agent,
            "sync": self.sync.state_dict(),
            "replay": [part["replay"] for part in parts],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        agent = state["agents"][self.ranks.agent_index]
        self.progress = Progress(**state["progress"])
        load_agent(self.task, agent)
        self.adam.load_state_dict(agent["adam"])
        self.sync.load_state_dict(state["sync"])
        if self.replay:
            self.replay.load(state["replay"])

    def _tell_other_agents(
        self, means: list[float], flags: NDArray[np.float64]
    ) -> tuple[list[list[float]], NDArray[np.float64]]:
        """Return every agent's metrics, and the flags summed over all agents."""
        agents = self.ranks.topology.num_agents
        if agents == 1:
            return [means], flags
        table = np.zeros((agents, len(means) + len(flags)))
        if self.ranks.leads_agent:
            table[self.ranks.agent_index] = [*means, *flags]
        table = self.ranks.trainers.sum(table)
        return table[:, : len(means)].tolist(), table[:, len(means) :].sum(axis=0)

    def _require_finite(self, loss: float, grad_norm: float, first: bool) -> None:
        if math.isfinite(loss) and math.isfinite(grad_norm):
            return
        cause = (
            "No step has been taken, so the likely cause is a reward of zero or an overflow in the "
            "policy. Give the reward a floor, or check the policy's outputs."
            if first
            else "The likely cause is too large a step. Lower algorithm.lr, or set "
            "algorithm.grad_clip."
        )
        raise LauncherError(
            f"Iteration {self.progress.iteration + 1} is not finite: the loss is {loss:g} and the "
            f"gradient norm {grad_norm:g}. {cause}"
        )


def load_agent(task: Task, agent: Mapping[str, Any]) -> None:
    task.model.load_state_dict(agent["model"])
    task.load_state_dict(agent["task"])
