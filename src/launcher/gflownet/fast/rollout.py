"""The compiled rollout: all trajectories advance together, and only new states cost anything."""

from typing import Any

import numpy as np

from launcher import rng
from launcher.gflownet.fast.mlp import Network, Room, forward
from launcher.gflownet.fast.states import FULL, Space, StateTable, allowed_moves, neighbour, reset
from launcher.jit import kernel

_uniform = kernel(rng.hash_to_unit)


@kernel
def roll_out(
    space: Space,
    table: StateTable,
    net: Network,
    weights: Any,
    room: Room,
    outputs: Any,
    first_index: int,
    count: int,
    key: int,
    epsilon: float,
    temperature: float,
    longest: bool,
) -> tuple[Any, Any, Any, Any]:
    """Return lengths, packed actions, final rows and log-probabilities.

    There are no actions if the table turns out too small.
    """
    exit_action = space.n_actions - 1
    taken = np.empty((len(space.can_stop), count), np.int16)
    lengths, rows, log_pf = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count)
    running, n_running = np.arange(count), count
    # Every move goes one level deeper, so a step's states are the rows that the last step added.
    probabilities = np.empty((min(count, len(outputs)), space.n_actions))
    reset(table)
    start = step = 0
    while n_running:
        stop = table.size[0]
        forward(net, weights, room, table.slots, start, stop, outputs)
        _behaviour(space, table, outputs, start, stop, epsilon, temperature, longest, probabilities)
        still_running = 0
        for i in running[:n_running]:
            row = rows[i]
            draw = _uniform(np.uint64(key), np.uint64(first_index + i), np.uint64(step))
            action, cumulative = 0, 0.0
            for candidate in range(space.n_actions):
                if probabilities[row - start, candidate] > 0 and cumulative <= draw:
                    action = candidate
                cumulative += probabilities[row - start, candidate]
            taken[step, i] = action
            log_pf[i] += np.log(probabilities[row - start, action])
            lengths[i] += 1
            if action != exit_action:
                child = table.children[row, action]
                rows[i] = child if child else neighbour(space, table, row, action, True)
                if rows[i] == FULL:
                    return lengths, np.empty(0, np.int16), rows, log_pf
                running[still_running] = i
                still_running += 1
        n_running, start, step = still_running, stop, step + 1

    actions = np.empty(lengths.sum(), np.int16)
    position = 0
    for i in range(count):
        for step in range(lengths[i]):
            actions[position] = taken[step, i]
            position += 1
    return lengths, actions, rows, log_pf


@kernel
def _behaviour(
    space: Space,
    table: StateTable,
    logits: Any,
    start: int,
    stop: int,
    epsilon: float,
    temperature: float,
    longest: bool,
    probabilities: Any,
) -> None:
    """The compiled twin of `sampling.behaviour`, for the rows from `start` to `stop`."""
    allowed, unused = np.empty(space.n_actions, np.bool_), np.empty(space.n_actions, np.bool_)
    for row in range(start, stop):
        allowed_moves(space, table, row, allowed, unused)
        if longest:
            allowed[-1] = not allowed[:-1].any()
        highest, total, choices = -np.inf, 0.0, 0
        for action in range(space.n_actions):
            if allowed[action]:
                highest = max(highest, logits[row, action])
                choices += 1
        for action in range(space.n_actions):
            weight = np.exp((logits[row, action] - highest) / temperature) if allowed[action] else 0
            probabilities[row - start, action] = weight
            total += weight
        for action in range(space.n_actions):
            uniform = allowed[action] / choices
            mixed = (1 - epsilon) * probabilities[row - start, action] / total + epsilon * uniform
            probabilities[row - start, action] = uniform if np.isnan(total) else mixed
