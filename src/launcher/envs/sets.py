"""torchgfn's set addition, where each item adds its own worth to the log-reward."""

import math
from typing import Any

import numpy as np
import torch
from gfn.env import DiscreteEnv
from gfn.gym import SetAddition
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import SetConfig
from launcher.envs.lattice import Lattice, Move
from launcher.envs.problem import Finals
from launcher.envs.scored import ScoredProblem


class SetProblem(ScoredProblem):
    def __init__(self, config: SetConfig, device: torch.device) -> None:
        items, most = config.n_items, config.max_items
        size = most if config.fixed_length else f"up to {most}"
        super().__init__(_Sets(config, device), f"sets of {size} of {items} items")
        self.score_by(config.reward, config, mode=None)
        self.stops_anywhere = not config.fixed_length
        can_stop = (self.stops_anywhere,) * most + (True,)
        slots = tuple(range(items))
        self.use_lattice(Lattice(Move.ASSIGN, items, 2, can_stop, slots=slots, values=(1,) * items))
        self._worth = np.linspace(-2.0, 2.0, items)
        self._reachable = sum(math.comb(items, held) for held in range(most + 1))

    @property
    def n_states(self) -> int:
        return self._reachable

    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]:
        return np.asarray(finals @ self._worth)


class _Sets(SetAddition):
    def __init__(self, config: SetConfig, device: torch.device) -> None:
        super().__init__(config.n_items, config.max_items, None, config.fixed_length, device)
        # A lattice's states are integers, and torchgfn starts from floats.
        s0 = self.s0.long()
        DiscreteEnv.__init__(self, self.n_actions, s0, self.state_shape, sf=s0 - 1)

    @property
    def n_states(self) -> int:
        """How many `get_states_indices` numbers: all subsets, the unreachable ones too."""
        return int(2**self.n_items)
