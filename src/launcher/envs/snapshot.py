"""What a report and wandb draw a policy from, small enough to keep as JSON."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher.envs.exact import StateGraph, unique_rows
from launcher.envs.problem import Finals, Problem

_MOST_BINS = 200
_LARGEST_GRID = 128
_BEST = 20


def describe_policy(
    problem: Problem,
    finals: Finals,
    log_rewards: NDArray[np.float64],
    graph: StateGraph | None = None,
    learned: NDArray[np.float64] | None = None,
) -> dict[str, Any]:
    """Take a policy's samples, and its distribution over `graph` where the states can be listed."""
    picture = None if graph is None or learned is None else _distribution(problem, graph, learned)
    return {"distribution": picture} | _samples(problem, finals, log_rewards)


def sampled_metrics(log_rewards: NDArray[np.float64]) -> dict[str, float]:
    return {
        "eval/sampled_mean_reward": float(np.exp(log_rewards).mean()),
        "eval/sampled_mean_log_reward": float(log_rewards.mean()),
    }


def _samples(problem: Problem, finals: Finals, log_rewards: NDArray[np.float64]) -> dict[str, Any]:
    distinct, places = unique_rows(finals)
    rewards = np.zeros(len(distinct))
    rewards[places] = np.exp(log_rewards)
    best = np.argsort(-rewards, kind="stable")[:_BEST]
    objects = problem.objects(distinct[best]).tolist()
    return {
        "rewards": np.exp(log_rewards).tolist(),
        "best": [
            {"object": str(item), "reward": reward}
            for item, reward in zip(objects, rewards[best].tolist(), strict=True)
        ],
    }


def _distribution(
    problem: Problem, graph: StateGraph, learned: NDArray[np.float64]
) -> dict[str, Any]:
    """Sum the target and the learned distribution over the cells of a picture."""
    grid = problem.grid_shape or ()
    if len(grid) >= 2 and grid[0] <= _LARGEST_GRID:
        kind, shape = "grid", grid[:2]
        cells = np.ravel_multi_index(tuple(graph.finals[:, :2].T.astype(np.int64)), shape)
    else:
        kind, shape = "ranked", (min(_MOST_BINS, len(learned)),)
        places = np.argsort(np.argsort(-graph.log_rewards, kind="stable"))
        cells = places * shape[0] // len(learned)
    masses = {"target": graph.target, "learned": learned}
    return {"kind": kind} | {
        name: np.bincount(cells, mass).reshape(shape).tolist() for name, mass in masses.items()
    }
