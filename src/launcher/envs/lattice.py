"""Discrete spaces whose state is a vector of small integers, described as data.

That description is all that the fast engine needs to know of an environment.
"""

from dataclasses import dataclass
from enum import IntEnum


class Move(IntEnum):
    """What an action does. In each case the last action is the exit."""

    INCREMENT = 0  # action d raises slot d by one
    APPEND = 1  # action k writes k + 1 into the first empty slot
    ASSIGN = 2  # action a writes `values[a]` into the empty slot `slots[a]`


@dataclass(frozen=True)
class Lattice:
    """Every slot starts at 0, which for APPEND and ASSIGN means empty."""

    move: Move
    n_slots: int
    n_values: int  # a slot holds 0 to n_values - 1
    can_stop: tuple[bool, ...]  # after each number of moves, up to the most that are possible
    offset: int = 0  # added to the environment's own state tensor to give these slots
    slots: tuple[int, ...] = ()
    values: tuple[int, ...] = ()

    @property
    def n_actions(self) -> int:
        moves = {Move.INCREMENT: self.n_slots, Move.APPEND: self.n_values - 1}
        return moves.get(self.move, len(self.slots)) + 1

    @property
    def max_steps(self) -> int:
        """The longest trajectory, its exit included."""
        return len(self.can_stop)
