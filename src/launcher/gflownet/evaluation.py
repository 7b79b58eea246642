"""How good a GFlowNet is: exactly where its states can be listed, and by sampling elsewhere."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from gfn import gflownet as losses
from gfn.gflownet import GFlowNet
from gfn.states import States
from numpy.typing import NDArray

from launcher import rng
from launcher.batching.plan import pieces
from launcher.config.schema import EvalConfig
from launcher.envs.exact import StateGraph
from launcher.envs.problem import Problem
from launcher.envs.snapshot import describe_policy, sampled_metrics
from launcher.gflownet.engine import Draw, Engine
from launcher.gflownet.models import forward_policy
from launcher.gflownet.sampling import behaviour
from launcher.trajectories import PackedTrajectories

_PIECE = 256  # trajectories sampled at once, unless the micro-batch is smaller


class Evaluator:
    def __init__(
        self, config: EvalConfig, seed: int, model: GFlowNet, problem: Problem, engine: Engine
    ) -> None:
        self._config, self._model, self._problem, self._engine = config, model, problem, engine
        # The same draws every time, so that successive estimates differ by the model alone.
        self._draw = Draw(rng.key(seed, rng.Stream.EVALUATION))

    @cached_property
    def _graphs(self) -> list[StateGraph]:
        """One for each condition that is evaluated, or none if the states cannot be listed."""
        graphs = []
        for condition in self._problem.evaluated_conditions():
            graph = StateGraph.search(self._problem.given(condition[None]), self._config.max_states)
            if graph is None:
                return []
            graphs.append(graph)
        return graphs

    def evaluate(self, micro_batch_size: int | None) -> dict[str, float]:
        if not self._graphs:
            return self._estimates(micro_batch_size)
        rows = [self._exact(graph, micro_batch_size) for graph in self._graphs]
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def snapshot(self, micro_batch_size: int | None) -> dict[str, Any]:
        problem, graph = self._problem, self._graphs[-1] if self._graphs else None
        if graph is None:
            batch, _ = self._sample(micro_batch_size)
            return describe_policy(problem, batch.finals, batch.log_rewards)
        learned = self._learned(graph, micro_batch_size)
        # The graph knows every reward already, and a user's may be costly.
        cumulative = learned.cumsum()
        draws = rng.uniform(self._draw.key, np.arange(self._config.n_samples)) * cumulative[-1]
        rows = np.searchsorted(cumulative[:-1], draws, side="right")
        return describe_policy(problem, graph.finals[rows], graph.log_rewards[rows], graph, learned)

    def log_z(self) -> float | None:
        """Return the model's own log Z. None if it has none, or has one for each condition."""
        return None if self._problem.env.is_conditional else self._log_z(self._problem)

    @torch.no_grad()
    def _log_z(self, problem: Problem) -> float | None:
        """Return the flow through the first state."""
        model, own = self._model, getattr(self._model, "logZ", None)
        if isinstance(own, torch.Tensor):
            return float(own)
        start = problem.start(1)
        if own is not None and start.conditions is not None:
            return float(own(start.conditions))
        if isinstance(model, losses.FMGFlowNet):
            return float(model.logF(start)[problem.allowed(start)].logsumexp(0))
        if isinstance(model, losses.ModifiedDBGFlowNet):
            return float(problem.env.log_reward(start) - self._policy(start)[0, -1].log())
        return float(model.logF(start)) if hasattr(model, "logF") else None

    def _policy(self, states: States) -> torch.Tensor:
        logits = forward_policy(self._model)(states)
        return behaviour(logits, self._problem.allowed(states), 0.0, 1.0, False)

    def _exact(self, graph: StateGraph, micro_batch_size: int | None) -> dict[str, float]:
        metrics = graph.metrics(self._learned(graph, micro_batch_size))
        log_z = self._log_z(graph.problem)
        if log_z is None and graph.problem.conditions is None:
            scores = self._sample(micro_batch_size)[1]
            log_z = -float(scores.mean()) if len(scores) else None
        if log_z is not None:
            metrics["eval/log_z_error"] = abs(log_z - graph.log_z)
        return metrics

    def _learned(self, graph: StateGraph, micro_batch_size: int | None) -> NDArray[np.float64]:
        return graph.terminal_distribution(self._policy, graph.chunk_for(micro_batch_size))

    def _estimates(self, micro_batch_size: int | None) -> dict[str, float]:
        batch, scores = self._sample(micro_batch_size)
        metrics = sampled_metrics(batch.log_rewards)
        if len(scores):
            # exp(-score) is an importance weight with mean Z. The mean of its log is a lower bound.
            total = float(np.logaddexp.reduce(-scores))
            metrics["eval/sampled_log_z"] = total - float(np.log(len(scores)))
            metrics["eval/sampled_elbo"] = -float(scores.mean())
        if (true_log_z := self._problem.log_partition()) is not None:
            log_z = self.log_z()
            log_z = metrics.get("eval/sampled_elbo") if log_z is None else log_z
            if log_z is not None:
                metrics["eval/log_z_error"] = abs(log_z - true_log_z)
        return metrics

    def _sample(self, size: int | None) -> tuple[PackedTrajectories, NDArray[np.float64]]:
        """Return trajectories, with their scores if the model has a backward policy."""
        batches, scores = [], [np.empty(0)]
        for piece in pieces(range(self._config.n_samples), size, _PIECE):
            batches.append(self._engine.sample(piece, self._draw)[0])
            if hasattr(self._model, "pb"):
                scores.append(self._engine.scores(batches[-1]))
        return PackedTrajectories.join(batches), np.concatenate(scores)
