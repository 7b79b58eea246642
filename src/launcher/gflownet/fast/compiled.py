"""The compiled path of the fast engine: no torch call from an action to its gradient."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from gfn.gflownet import GFlowNet
from numpy.typing import NDArray

from launcher.batching.plan import micro_batches
from launcher.envs.problem import Problem
from launcher.gflownet.engine import Draw
from launcher.gflownet.fast import losses
from launcher.gflownet.fast.lane import Lane
from launcher.gflownet.fast.layout import describe_networks
from launcher.gflownet.objective import Count, Objective
from launcher.training.parameters import FlatParameters
from launcher.training.task import Totals
from launcher.trajectories import PackedTrajectories, compact_dtype, join_columns

T = TypeVar("T")

_PER_THREAD = 32  # trajectories; fewer do not repay the waking of a thread
_SAMPLED_STATES = 2**20  # the most that a sampling job's table may hold


class CompiledEngine:
    def __init__(
        self, model: GFlowNet, problem: Problem, objective: Objective, flat: FlatParameters
    ) -> None:
        assert problem.lattice is not None
        self._objective, self._lattice = objective, problem.lattice
        self._networks = describe_networks(model, self._lattice, flat)
        self._weights, self._gradients = flat.values.numpy(), flat.gradients.numpy()
        self._log_z = flat.offsets[model.logZ] if objective.name == "tb" else None
        self._threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(max(1, self._threads - 1))
        self._reward_lock = threading.Lock()  # a user's reward need not be thread-safe
        self._lanes: list[Lane] = []
        self._held: PackedTrajectories | None = None  # whose states the lanes hold
        small = (problem.n_states or np.inf) <= _SAMPLED_STATES
        self.sampling_piece = 2**16 if small else max(1, _SAMPLED_STATES // self._lattice.max_steps)
        self._log_rewards: Callable[[Any], Any] = lambda finals: np.zeros(len(finals))
        self._warm_up()
        self._log_rewards = problem.log_rewards

    def sample(self, indices: range, draw: Draw) -> tuple[PackedTrajectories, NDArray[np.float64]]:
        parts = self._in_lanes(len(indices), lambda lane, rows: lane.sample(indices[rows], draw))
        lengths, actions, slots, log_pf = join_columns(parts)
        finals = self._as_finals(slots)
        self._held = PackedTrajectories(
            indices=np.arange(indices.start, indices.stop),
            lengths=lengths,
            actions=actions.astype(compact_dtype(self._lattice.n_actions), copy=False),
            finals=finals,
            conditions=np.empty((len(lengths), 0)),
            log_rewards=self._log_rewards(finals),
        )
        return self._held, log_pf

    def scores(self, batch: PackedTrajectories) -> NDArray[np.float64]:
        def score(lane: Lane, part: PackedTrajectories) -> Any:
            lane.forward()
            logs = losses.normalise(lane.space, lane.table, lane.outputs)
            return losses.trajectory_scores(lane.table.children, logs, *_paths(part))

        return np.concatenate(self._on_states(batch, score))

    def backward(self, batch: PackedTrajectories, totals: Totals) -> float:
        shares = self._on_states(batch, lambda lane, part: self._backward(lane, part, totals))
        self._held = None  # the weights are about to change
        for lane in self._lanes[1 : len(shares)]:
            self._gradients += lane.gradients
            lane.gradients.fill(0)
        return sum(shares)

    def release(self) -> None:
        self._lanes, self._held = [], None

    def _backward(self, lane: Lane, batch: PackedTrajectories, totals: Totals) -> float:
        if self._objective.name == "fm":
            loss, slopes = self._flow_matching(lane, batch, totals)
        else:
            lane.forward()
            logs = losses.normalise(lane.space, lane.table, lane.outputs)
            slopes = np.zeros(logs.shape)
            loss = self._balance(lane, batch, totals, logs, slopes)
            losses.through_softmax(logs, slopes)
        lane.backward(slopes)
        return loss

    def _balance(
        self, lane: Lane, batch: PackedTrajectories, totals: Totals, logs: Any, slopes: Any
    ) -> float:
        objective, children = self._objective, lane.table.children
        lengths, actions, log_rewards = _paths(batch)
        weight = 1 / max(totals[objective.mean_over], 1)
        if objective.name == "modified_db":
            with self._reward_lock:
                everywhere = self._log_rewards(self._as_finals(lane.table.slots[: lane.size]))
            return losses.modified_detailed_balance(
                children, logs, slopes, lengths, actions, everywhere, weight
            )
        if objective.name in ("db", "subtb") and objective.weighting != "TB":
            weights = objective.sub_trajectory_weights(lengths, totals)
            return losses.sub_trajectory_balance(
                children, logs, slopes, lengths, actions, log_rewards, *weights
            )

        # The rest are trajectory balance, and differ only in where log Z comes from.
        residuals = losses.trajectory_scores(children, logs, lengths, actions, log_rewards)
        if self._log_z is not None:
            residuals += self._weights[self._log_z]
        elif objective.name == "log_variance":
            residuals -= totals[Count.SCORE_SUM] / totals[Count.TRAJECTORIES]
        else:
            residuals += logs[0, -1]
        loss, slope = losses.trajectory_balance(
            children, slopes, lengths, actions, residuals, weight
        )
        if self._log_z is not None:
            lane.gradients[self._log_z] += slope
        elif objective.name == "subtb":
            slopes[0, -1] += slope
        return loss

    def _flow_matching(
        self, lane: Lane, batch: PackedTrajectories, totals: Totals
    ) -> tuple[float, NDArray[np.float64]]:
        parents = lane.add_parents(batch)
        lane.forward()
        slopes = np.zeros((lane.size, lane.outputs.shape[1]))
        weights = self._objective.flow_matching_weights(totals)
        loss = losses.flow_matching(
            lane.space, lane.table, parents, lane.outputs, slopes, *_paths(batch), *weights
        )
        return loss, slopes

    def _on_states(
        self, batch: PackedTrajectories, work: Callable[[Lane, PackedTrajectories], T]
    ) -> Sequence[T]:
        """Run `work` on each lane's part of `batch`, once the lane holds that part's states."""
        held, self._held = self._held is batch, batch

        def traced(lane: Lane, rows: slice) -> T:
            part = batch.take(rows)
            if not held:
                lane.trace(part)
            return work(lane, part)

        return self._in_lanes(batch.size, traced)

    def _in_lanes(self, count: int, work: Callable[[Lane, slice], T]) -> Sequence[T]:
        """Divide `count` trajectories between the threads. The kernels release the GIL."""
        threads = max(1, min(self._threads, count // _PER_THREAD))
        while len(self._lanes) < threads:
            gradients = np.zeros_like(self._gradients) if self._lanes else self._gradients
            self._lanes.append(Lane(self._lattice, self._networks, self._weights, gradients))
        if threads == 1:
            return [work(self._lanes[0], slice(0, count))]
        first, *others = zip(self._lanes, micro_batches(count, -(-count // threads)), strict=False)
        futures = [self._pool.submit(work, *job) for job in others]
        return [work(*first), *(future.result() for future in futures)]

    def _as_finals(self, slots: NDArray[np.int32]) -> NDArray[Any]:
        return (slots - self._lattice.offset).astype(compact_dtype(self._lattice.n_values))

    def _warm_up(self) -> None:
        """Compile or load the kernels now, on rewards of 1, so that no iteration waits for them."""
        batch, _ = self.sample(range(1), Draw(0))
        self.release()
        self.scores(batch)
        self.backward(batch, self._objective.count(batch.lengths))
        self._gradients.fill(0)


def _paths(batch: PackedTrajectories) -> tuple[Any, Any, Any]:
    """One type of action, so that each loss is compiled once."""
    return batch.lengths, batch.actions.astype(np.int16, copy=False), batch.log_rewards
