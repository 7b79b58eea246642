"""The distinct states of a micro-batch, and the moves between them, for compiled code.

Trajectories share many states, the early ones above all. Each distinct state gets one row here,
and the network runs once for it, forwards and backwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from launcher.envs.lattice import Lattice, Move
from launcher.jit import kernel, leaf_kernel

FULL = -1  # in place of a row, when the table has no room for another
_INCREMENT, _APPEND = int(Move.INCREMENT), int(Move.APPEND)


class Space(NamedTuple):
    """A `Lattice`, in the types that numba takes."""

    move: int
    n_values: int
    n_actions: int
    can_stop: NDArray[np.bool_]
    slots: NDArray[np.int64]
    values: NDArray[np.int64]

    @classmethod
    def of(cls, lattice: Lattice) -> "Space":
        tables = (np.array(table, np.int64) for table in (lattice.slots, lattice.values))
        can_stop = np.array(lattice.can_stop)
        return cls(int(lattice.move), lattice.n_values, lattice.n_actions, can_stop, *tables)


class StateTable(NamedTuple):
    """Row 0 is the first state. The last row is scratch space for the state being looked up."""

    size: NDArray[np.int64]  # [1] rows in use
    slots: NDArray[np.int32]  # [capacity + 1, n_slots]
    depths: NDArray[np.int32]  # [capacity] moves from the first state
    children: NDArray[np.int32]  # [capacity, n_actions - 1]; 0 until the move has been made
    buckets: NDArray[np.int32]  # open addressing: a row + 1, or 0 where empty

    @classmethod
    def empty(cls, lattice: Lattice, capacity: int) -> "StateTable":
        return cls(
            np.zeros(1, np.int64),
            np.empty((capacity + 1, lattice.n_slots), np.int32),
            np.empty(capacity, np.int32),
            np.empty((capacity, lattice.n_actions - 1), np.int32),
            np.empty(2 ** (2 * capacity).bit_length(), np.int32),
        )


@kernel
def reset(table: StateTable) -> None:
    table.size[0] = 0
    table.buckets[:] = 0
    table.slots[-1] = 0
    _intern(table, 0)


@leaf_kernel
def allowed_moves(space: Space, table: StateTable, row: int, forward: Any, backward: Any) -> None:
    """Fill in which actions leave the state (the exit last), and which lead into it."""
    slots, depth = table.slots, table.depths[row]
    for action in range(space.n_actions - 1):
        if space.move == _INCREMENT:
            forward[action] = slots[row, action] < space.n_values - 1
            backward[action] = slots[row, action] > 0
        elif space.move == _APPEND:
            forward[action] = depth < slots.shape[1]
            backward[action] = depth > 0 and slots[row, depth - 1] == action + 1
        else:
            held = slots[row, space.slots[action]]
            forward[action] = held == 0 and depth < len(space.can_stop) - 1
            backward[action] = held == space.values[action]
    forward[space.n_actions - 1] = space.can_stop[depth]


@leaf_kernel
def neighbour(space: Space, table: StateTable, row: int, action: int, forward: bool) -> int:
    """Return the row that `action` leads to, or comes from. It is added if it is new."""
    slots, depth = table.slots, table.depths[row]
    for slot in range(slots.shape[1]):
        slots[-1, slot] = slots[row, slot]
    if space.move == _INCREMENT:
        slots[-1, action] += 1 if forward else -1
    elif space.move == _APPEND:
        slots[-1, depth if forward else depth - 1] = action + 1 if forward else 0
    else:
        slots[-1, space.slots[action]] = space.values[action] if forward else 0
    found = _intern(table, depth + 1 if forward else depth - 1)
    if forward:
        table.children[row, action] = found
    return found


@kernel
def trace(space: Space, table: StateTable, lengths: Any, actions: Any) -> bool:
    """Fill the table with the states of trajectories sampled earlier. False if it is too small."""
    reset(table)
    start = 0
    for length in lengths:
        row = 0
        for step in range(start, start + length - 1):
            action: Any = np.int64(actions[step])
            child = table.children[row, action]
            row = child if child else neighbour(space, table, row, action, True)
            if row == FULL:
                return False
        start += length
    return True


@kernel
def add_parents(space: Space, table: StateTable, parents: Any) -> bool:
    """Add every parent of the first len(parents) rows, and note its row, or -1 if there is none."""
    forward, backward = np.empty(space.n_actions, np.bool_), np.empty(space.n_actions, np.bool_)
    for row in range(len(parents)):
        allowed_moves(space, table, row, forward, backward)
        for action in range(space.n_actions - 1):
            parents[row, action] = -1
            if backward[action]:
                parents[row, action] = neighbour(space, table, row, action, False)
                if parents[row, action] == FULL:
                    return False
    return True


@leaf_kernel
def _intern(table: StateTable, depth: int) -> int:
    """Return the row that holds the scratch state."""
    slots, buckets = table.slots, table.buckets
    code = np.uint64(0)
    for slot in range(slots.shape[1]):
        code = (code + np.uint64(slots[-1, slot])) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
    bucket = np.int64(code & np.uint64(len(buckets) - 1))
    while buckets[bucket]:
        row = buckets[bucket] - 1
        same = True
        for slot in range(slots.shape[1]):
            same &= slots[row, slot] == slots[-1, slot]
        if same:
            return int(row)
        bucket = (bucket + 1) & (len(buckets) - 1)

    row = table.size[0]
    if row == len(table.depths):
        return FULL
    for slot in range(slots.shape[1]):
        slots[row, slot] = slots[-1, slot]
    for action in range(table.children.shape[1]):
        table.children[row, action] = 0
    table.depths[row] = depth
    buckets[bucket] = row + 1
    table.size[0] = row + 1
    return int(row)
