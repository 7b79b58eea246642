"""From the `env` section to a problem."""

import torch

from launcher.config.env import HyperGridConfig, ProblemConfig, SequenceConfig
from launcher.envs.hypergrid import GridProblem
from launcher.envs.problem import Problem
from launcher.envs.sequence import SequenceProblem
from launcher.plugins import instantiate


def build_problem(config: ProblemConfig, device: torch.device) -> Problem:
    if isinstance(config, HyperGridConfig):
        return GridProblem(config, device)
    if isinstance(config, SequenceConfig):
        return SequenceProblem(config, device)
    return Problem(instantiate(config.target, "env", device=device), config.target.path)
