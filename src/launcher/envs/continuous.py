"""torchgfn's continuous environments: Box and Line."""

import math
from typing import Any

import torch
from gfn.gym import Box, Line
from gfn.preprocessors import Preprocessor
from gfn.states import States
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import BoxConfig, LineConfig
from launcher.envs.problem import Finals, Problem

_WAVES = 16


class BoxProblem(Problem):
    def __init__(self, env: Box, description: str) -> None:
        super().__init__(env, description)
        self.max_steps = math.floor(1 / env.delta) + 2  # with the free first step, and the exit

    def preprocessor(self) -> Preprocessor:
        return _Waves()


class LineProblem(Problem):
    """A state is a position, and the number of steps taken."""

    def __init__(self, env: Line, description: str) -> None:
        super().__init__(env, description)
        self.max_steps = env.n_steps_per_trajectory + 1
        # How far a trajectory has to go, which sets the scale of positions and of steps.
        self.reach = float(((env.mus - env.init_value).abs() + env.sigmas).max())

    def preprocessor(self) -> Preprocessor:
        return _PositionAndStep(self.env, self.reach)

    def objects(self, finals: Finals) -> NDArray[Any]:
        return finals[:, :1]


def box_problem(config: BoxConfig, device: torch.device) -> BoxProblem:
    env = Box(config.delta, config.R0, config.R1, config.R2, device=device)
    return BoxProblem(env, f"box with steps of at least {config.delta:g}")


def line_problem(config: LineConfig, device: torch.device) -> LineProblem:
    # `n_sd` only bounds where torchgfn lets a trajectory start.
    env = Line(list(config.means), list(config.deviations), 0.0, math.inf, config.n_steps, device)
    return LineProblem(env, f"line with modes at {', '.join(f'{m:g}' for m in config.means)}")


class _Waves(Preprocessor):
    """Fourier features. From two bare coordinates, a network is slow to learn a sharp edge."""

    def __init__(self) -> None:
        super().__init__(output_dim=2 * _WAVES + 1)

    def preprocess(self, states: States) -> torch.Tensor:
        points = states.tensor
        frequencies = torch.pi * torch.arange(1, _WAVES + 1, device=states.device)
        waves = (points[..., None] * frequencies).cos().flatten(-2)
        # The first step follows other rules than a step from anywhere near the origin.
        return torch.cat([waves, (points == 0).all(dim=-1, keepdim=True)], dim=-1)


class _PositionAndStep(Preprocessor):
    def __init__(self, env: Line, reach: float) -> None:
        super().__init__(output_dim=env.n_steps_per_trajectory + 2)
        self._origin, self._reach = env.init_value, reach

    def preprocess(self, states: States) -> torch.Tensor:
        position, step = states.tensor.split(1, dim=-1)
        one_hot = step == torch.arange(self.output_dim - 1, device=states.device)
        return torch.cat([2 * (position - self._origin) / self._reach, one_hot], dim=-1)
