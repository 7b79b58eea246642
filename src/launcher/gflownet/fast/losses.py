"""The GFlowNet losses and their derivatives, over a table of distinct states.

A row of `outputs` holds the forward logits (the exit last), the backward logits, and log F.
`logs` is the same with both sets of logits normalised. Each loss returns its share of the global
loss, and adds that share's derivatives to `slopes`, which has the layout of its input.
"""

from typing import Any

import numpy as np

from launcher.gflownet.fast.states import Space, StateTable, allowed_moves
from launcher.jit import kernel, leaf_kernel


@kernel
def normalise(space: Space, table: StateTable, outputs: Any) -> Any:
    """Return `logs`: log P_F, log P_B and log F, with -inf for an action that is not allowed."""
    n = space.n_actions
    logs = np.empty((table.size[0], 2 * n))
    allowed = np.empty(2 * n, np.bool_)
    for row in range(len(logs)):
        allowed_moves(space, table, row, allowed, allowed[n:])
        for column in range(2 * n - 1):
            logs[row, column] = outputs[row, column] if allowed[column] else -np.inf
        for start, stop in ((0, n), (n, 2 * n - 1)):
            total = _logsumexp(logs, row, start, stop)
            for column in range(start, stop):
                if allowed[column]:
                    logs[row, column] -= total
        logs[row, -1] = outputs[row, -1]
    return logs


@kernel
def through_softmax(logs: Any, slopes: Any) -> None:
    """Turn derivatives by `logs` into derivatives by `outputs`, in place."""
    n = logs.shape[1] // 2
    for row in range(len(logs)):
        for start, stop in ((0, n), (n, 2 * n - 1)):
            total = 0.0
            for column in range(start, stop):
                total += slopes[row, column]
            for column in range(start, stop):
                slopes[row, column] -= total * np.exp(logs[row, column])


@kernel
def trajectory_scores(children: Any, logs: Any, lengths: Any, actions: Any, rewards: Any) -> Any:
    """Return log P_F - log P_B - log R of each trajectory."""
    n = logs.shape[1] // 2
    scores, position = -rewards, 0
    for i in range(len(lengths)):
        row = 0
        for action in actions[position : position + lengths[i] - 1]:
            child = children[row, action]
            scores[i] += logs[row, action] - logs[child, n + action]
            row = child
        scores[i] += logs[row, n - 1]
        position += lengths[i]
    return scores


@kernel
def trajectory_balance(
    children: Any, slopes: Any, lengths: Any, actions: Any, residuals: Any, weight: float
) -> tuple[float, float]:
    """Square each trajectory's residual, its score + log Z. Also returns the slope by log Z."""
    n = slopes.shape[1] // 2
    position = 0
    for i in range(len(lengths)):
        row, slope = 0, 2 * weight * residuals[i]
        for action in actions[position : position + lengths[i] - 1]:
            slopes[row, action] += slope
            row = children[row, action]
            slopes[row, n + action] -= slope
        slopes[row, n - 1] += slope
        position += lengths[i]
    return weight * (residuals * residuals).sum(), 2 * weight * residuals.sum()


@kernel
def sub_trajectory_balance(
    children: Any,
    logs: Any,
    slopes: Any,
    lengths: Any,
    actions: Any,
    rewards: Any,
    by_span: Any,
    by_trajectory: Any,
) -> float:
    """Square the residual of each sub-trajectory, weighted by its span and by its trajectory.

    Spans past the end of `by_span` count for nothing, so detailed balance is `by_span = [1]`.
    """
    n = logs.shape[1] // 2
    rows = np.zeros(lengths.max() + 1, np.int64)
    potentials, pulls = np.empty(len(rows)), np.empty(len(rows))
    loss, position = 0.0, 0
    for i in range(len(lengths)):
        length, path = lengths[i], actions[position : position + lengths[i]]
        position += length
        # With each state's log F taken back to the start, a residual is a difference of two.
        log_ratio = 0.0
        for t in range(length):
            potentials[t] = logs[rows[t], -1] - log_ratio
            log_ratio += logs[rows[t], path[t]]
            if t < length - 1:
                rows[t + 1] = children[rows[t], path[t]]
                log_ratio -= logs[rows[t + 1], n + path[t]]
        potentials[length] = rewards[i] - log_ratio

        pulls[: length + 1] = 0
        for span in range(1, min(length, len(by_span)) + 1):
            weight = by_span[span - 1] * by_trajectory[i]
            for t in range(length - span + 1):
                residual = potentials[t] - potentials[t + span]
                loss += weight * residual * residual
                pulls[t] += 2 * weight * residual
                pulls[t + span] -= 2 * weight * residual

        later = 0.0
        for t in range(length - 1, -1, -1):
            later += pulls[t + 1]
            slopes[rows[t], -1] += pulls[t]
            slopes[rows[t], path[t]] -= later
            if t < length - 1:
                slopes[rows[t + 1], n + path[t]] += later
    return loss


@kernel
def modified_detailed_balance(
    children: Any, logs: Any, slopes: Any, lengths: Any, actions: Any, rewards: Any, weight: float
) -> float:
    """Detailed balance with F(s) = R(s) / P_F(exit | s). `rewards` has an entry for each state."""
    n = logs.shape[1] // 2
    loss, position = 0.0, 0
    for length in lengths:
        row = 0
        for action in actions[position : position + length - 1]:
            child = children[row, action]
            residual = rewards[row] - logs[row, n - 1] + logs[row, action]
            residual -= rewards[child] - logs[child, n - 1] + logs[child, n + action]
            loss += weight * residual * residual
            slope = 2 * weight * residual
            slopes[row, n - 1] -= slope
            slopes[row, action] += slope
            slopes[child, n - 1] += slope
            slopes[child, n + action] -= slope
            row = child
        position += length
    return loss


@kernel
def flow_matching(
    space: Space,
    table: StateTable,
    parents: Any,
    outputs: Any,
    slopes: Any,
    lengths: Any,
    actions: Any,
    rewards: Any,
    flow_weight: float,
    reward_weight: float,
) -> float:
    """Match inflow to outflow at each state after the first, and the exit's flow to the reward."""
    n = space.n_actions
    visits = np.zeros(len(parents))
    loss, position = 0.0, 0
    for i in range(len(lengths)):
        row = 0
        for action in actions[position : position + lengths[i] - 1]:
            row = table.children[row, action]
            visits[row] += 1
        position += lengths[i]
        residual = outputs[row, n - 1] - rewards[i]
        loss += reward_weight * residual * residual
        slopes[row, n - 1] += 2 * reward_weight * residual

    flows = np.empty((1, 2 * n - 1))  # out, and then in
    allowed = np.empty(2 * n, np.bool_)
    for row in range(1, len(parents)):
        allowed_moves(space, table, row, allowed, allowed[n:])
        for a in range(n):
            flows[0, a] = outputs[row, a] if allowed[a] else -np.inf
        for a in range(n - 1):
            flows[0, n + a] = outputs[parents[row, a], a] if allowed[n + a] else -np.inf
        outflow, inflow = _logsumexp(flows, 0, 0, n), _logsumexp(flows, 0, n, 2 * n - 1)
        loss += flow_weight * visits[row] * (inflow - outflow) ** 2
        slope = 2 * flow_weight * visits[row] * (inflow - outflow)
        for a in range(n):
            slopes[row, a] -= slope * np.exp(flows[0, a] - outflow)
        for a in range(n - 1):
            if allowed[n + a]:
                slopes[parents[row, a], a] += slope * np.exp(flows[0, n + a] - inflow)
    return loss


@leaf_kernel
def _logsumexp(values: Any, row: int, start: int, stop: int) -> Any:
    highest, total = -np.inf, 0.0
    for column in range(start, stop):
        highest = max(highest, values[row, column])
    for column in range(start, stop):
        if values[row, column] != -np.inf:
            total += np.exp(values[row, column] - highest)
    return highest + np.log(total)
