"""torchgfn's discrete energy-based model, with the energy of an Ising model on a torus."""

from typing import Any

import numpy as np
import torch
from gfn.gym import DiscreteEBM
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import IsingConfig
from launcher.envs.lattice import Lattice, Move
from launcher.envs.problem import Finals
from launcher.envs.scored import ScoredProblem


class IsingProblem(ScoredProblem):
    """A state holds -1 for a spin not yet set, 0 for down and 1 for up."""

    def __init__(self, config: IsingConfig, device: torch.device) -> None:
        side, spins = config.side, config.side**2
        # The problem computes the energy from the neighbours, with no matrix of all pairs.
        env = DiscreteEBM(spins, energy=torch.nn.Identity(), device=device)
        super().__init__(env, f"Ising model of {side} x {side} spins")
        self.score_by(config.reward, config, mode=None)
        can_stop, values = (False,) * spins + (True,), (1,) * spins + (2,) * spins
        self.use_lattice(
            Lattice(Move.ASSIGN, spins, 3, can_stop, 1, tuple(range(spins)) * 2, values)
        )
        self._coupling = config.coupling
        sites = np.arange(spins).reshape(side, side)
        self._neighbours = np.stack([np.roll(sites, 1, axis).ravel() for axis in (0, 1)])

    def objects(self, finals: Finals) -> NDArray[Any]:
        return 2 * finals.astype(np.int64) - 1

    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]:
        agreeing = (finals[:, self._neighbours] == finals[:, None]).sum(axis=(1, 2))
        return self._coupling * (2 * agreeing - self._neighbours.size)
