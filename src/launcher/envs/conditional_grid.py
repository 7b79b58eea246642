"""torchgfn's conditional HyperGrid: flat at condition 0, and the usual reward at 1."""

import numpy as np
import torch
from gfn.actions import Actions
from gfn.gym import ConditionalHyperGrid
from gfn.preprocessors import Preprocessor
from gfn.states import States
from numpy.typing import NDArray

from launcher import rng
from launcher.config.env import HyperGridConfig
from launcher.config.torchgfn_envs import ConditionalGridConfig
from launcher.envs.hypergrid import GridProblem
from launcher.envs.problem import Conditions, Finals, Problem


class ConditionalGridProblem(Problem):
    stops_anywhere = True

    def __init__(self, config: ConditionalGridConfig, device: torch.device) -> None:
        ndim, height = config.ndim, config.height
        plain = HyperGridConfig(ndim=ndim, height=height, R0=config.R0, R1=config.R1, R2=config.R2)
        self._grid = GridProblem(plain, device)
        self._flat = config.R0 + config.R1 + config.R2
        env = _ConditionalGrid(self, config, device)
        super().__init__(env, f"conditional hypergrid {height}^{ndim}")
        self.max_steps, self.grid_shape = self._grid.max_steps, self._grid.grid_shape

    def preprocessor(self) -> Preprocessor:
        return self._grid.preprocessor()

    def encode(self, states: States) -> Finals:
        return self._grid.encode(states)

    def log_rewards(self, finals: Finals) -> NDArray[np.float64]:
        assert self.conditions is not None
        peaked, share = np.exp(self._grid.log_rewards(finals)), self.conditions[:, 0]
        return np.asarray(np.log((1 - share) * self._flat + share * peaked))

    def draw_conditions(self, key: int, indices: NDArray[np.int64]) -> Conditions:
        return rng.uniform(rng.key(key, rng.Stream.RESETS), indices)[:, None]

    def evaluated_conditions(self) -> Conditions:
        return np.linspace(0.0, 1.0, 5)[:, None]


class _ConditionalGrid(ConditionalHyperGrid):
    def __init__(
        self, problem: Problem, config: ConditionalGridConfig, device: torch.device
    ) -> None:
        self._problem = problem
        rewards = {"R0": config.R0, "R1": config.R1, "R2": config.R2}
        super().__init__(
            config.ndim, config.height, "original", rewards, device, validate_modes=False
        )

    def backward_step(self, states: States, actions: Actions) -> States:
        # Without the conditions, torchgfn logs a warning at every step of flow matching.
        return self.States(super().backward_step(states, actions).tensor, states.conditions)

    def reward(self, states: States) -> torch.Tensor:
        conditions = states.conditions.double().cpu().numpy()
        return self._problem.given(conditions).log_reward_tensor(states).exp()
