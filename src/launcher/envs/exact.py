"""The exact terminal distribution of any forward policy, by dynamic programming."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from gfn.states import States
from numpy.typing import NDArray

from launcher.batching.plan import micro_batches
from launcher.envs.problem import Finals, Problem
from launcher.trajectories import as_records

# From states to the probabilities of their actions, the exit last: [n] -> [n, n_actions].
Policy = Callable[[States], torch.Tensor]

CHUNK = 4096  # states that pass through the network or the reward at once


class _Level(NamedTuple):
    """The states that a number of moves reaches, and the edges out of them."""

    rows: slice
    parents: NDArray[np.int32]  # within this level
    actions: NDArray[np.int32]
    children: NDArray[np.int32]  # within the next


class StateGraph:
    """Every state that can be reached, found by a search with the environment's own steps."""

    def __init__(
        self, problem: Problem, rows: Finals, levels: list[_Level], stops: NDArray[np.bool_]
    ) -> None:
        self.problem, self._rows, self._levels = problem, rows, levels
        self._stops = np.flatnonzero(stops)
        # A state that paths of different lengths reach is in several levels, but is one object.
        self.finals, self._final_of_stop = unique_rows(rows[self._stops])
        pieces = micro_batches(len(self.finals), CHUNK)
        self.log_rewards = np.concatenate([problem.log_rewards(self.finals[p]) for p in pieces])
        self.log_z = float(np.logaddexp.reduce(self.log_rewards))
        self.target = np.exp(self.log_rewards - self.log_z)

    @classmethod
    def search(cls, problem: Problem, max_states: int) -> "StateGraph | None":
        """Return None if the space is not discrete, or has more than `max_states` states."""
        if not problem.n_actions or (problem.n_states or 0) > max_states:
            return None
        frontier = problem.encode(problem.start(1))
        rows, stops, levels, seen = [], [], [], 0
        while len(frontier):
            if seen + len(frontier) > max_states:
                return None
            allowed = problem.allowed(problem.decode(frontier)).cpu().numpy()
            parents, actions = (i.astype(np.int32) for i in np.nonzero(allowed[:, :-1]))
            reached = [frontier[:0]]
            for piece in micro_batches(len(parents), 16 * CHUNK):
                reached.append(problem.children(frontier[parents[piece]], actions[piece]))
            rows.append(frontier)
            stops.append(allowed[:, -1].copy())
            span = slice(seen, seen := seen + len(frontier))
            frontier, children = unique_rows(np.concatenate(reached))
            levels.append(_Level(span, parents, actions, children))
        return cls(problem, np.concatenate(rows), levels, np.concatenate(stops))

    def terminal_distribution(self, policy: Policy, chunk: int = CHUNK) -> NDArray[np.float64]:
        """Return the probability that `policy` ends in each of `finals`."""
        probabilities = np.empty((len(self._rows), self.problem.n_actions))
        with torch.no_grad():
            for piece in micro_batches(len(self._rows), chunk):
                probabilities[piece] = policy(self.problem.decode(self._rows[piece])).cpu()
        ending, arriving = np.empty(len(self._rows)), np.ones(1)
        for rows, parents, actions, children in self._levels:
            ending[rows] = arriving * probabilities[rows, -1]
            flows = arriving[parents] * probabilities[rows][parents, actions]
            arriving = np.asarray(np.bincount(children, flows), dtype=np.float64)
        return np.asarray(np.bincount(self._final_of_stop, ending[self._stops]), dtype=np.float64)

    def chunk_for(self, micro_batch_size: int | None) -> int:
        """With no gradient to keep, as many states fit at once as a micro-batch has steps."""
        steps = (micro_batch_size or CHUNK) * (self.problem.max_steps or 1)
        return min(CHUNK, max(steps, 256))

    def metrics(self, learned: NDArray[np.float64]) -> dict[str, float]:
        return {
            "eval/l1": float(np.abs(learned - self.target).sum()),
            "eval/mean_reward": float((learned * np.exp(self.log_rewards)).sum()),
        }


def unique_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the distinct rows, and for each row its place among them."""
    _, first, places = np.unique(as_records(rows), return_index=True, return_inverse=True)
    return rows[first], places.astype(np.int32)
