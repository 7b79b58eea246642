"""From the `env` section to a problem."""

from collections.abc import Callable
from typing import Any

import torch

from launcher.config.env import CustomEnvConfig, ProblemConfig
from launcher.envs.bayesian import BayesianProblem
from launcher.envs.bits import BitSequenceProblem
from launcher.envs.conditional_grid import ConditionalGridProblem
from launcher.envs.continuous import box_problem, line_problem
from launcher.envs.custom import problem_for
from launcher.envs.graphs import RingProblem
from launcher.envs.hypergrid import GridProblem
from launcher.envs.ising import IsingProblem
from launcher.envs.problem import Problem
from launcher.envs.sequence import SequenceProblem
from launcher.envs.sets import SetProblem
from launcher.envs.tree import TreeProblem
from launcher.plugins import instantiate

_BUILT_IN: dict[str, Callable[[Any, torch.device], Problem]] = {
    "hypergrid": GridProblem,
    "conditional_hypergrid": ConditionalGridProblem,
    "sequence": SequenceProblem,
    "bit_sequence": BitSequenceProblem,
    "ising": IsingProblem,
    "set_addition": SetProblem,
    "binary_tree": TreeProblem,
    "box": box_problem,
    "line": line_problem,
    "graph": RingProblem,
    "bayesian_structure": BayesianProblem,
}


def build_problem(config: ProblemConfig, device: torch.device) -> Problem:
    if isinstance(config, CustomEnvConfig):
        return problem_for(instantiate(config.target, "env", device=device), config.target.path)
    return _BUILT_IN[config.name](config, device)
