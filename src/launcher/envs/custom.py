"""The problem for an environment that a user brings."""

from gfn.env import Env, GraphEnv
from gfn.gym import Box, GraphBuildingOnEdges, Line
from gfn.gym.bayesian_structure import BayesianStructure

from launcher.envs.continuous import BoxProblem, LineProblem
from launcher.envs.graphs import EdgeProblem
from launcher.envs.problem import Problem
from launcher.errors import ConfigError

# What an environment may declare about itself, as attributes. `Problem` says what each means.
_DECLARED = ("max_steps", "is_tree", "stops_anywhere", "mode_threshold")


def problem_for(env: object, name: str) -> Problem:
    if not isinstance(env, Env):
        raise ConfigError(
            f"env: {name} gave a {type(env).__name__}, which is not a gfn.env.Env. "
            "Derive it from gfn.env.DiscreteEnv or gfn.env.Env."
        )
    problem = _kind(env, name)(env, name)
    for fact in _DECLARED:
        setattr(problem, fact, getattr(env, fact, getattr(problem, fact)))
    return problem


def _kind(env: Env, name: str) -> type[Problem]:
    if isinstance(env, GraphBuildingOnEdges | BayesianStructure):
        return EdgeProblem
    if isinstance(env, GraphEnv):
        raise ConfigError(
            f"env: {name} may add nodes, and only graphs with fixed nodes can be trained. Derive "
            "it from GraphBuildingOnEdges or BayesianStructure, or keep the graph in a tensor."
        )
    if isinstance(env, Box):
        return BoxProblem
    return LineProblem if isinstance(env, Line) else Problem
