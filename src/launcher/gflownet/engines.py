"""Chooses the engine for a job, and says why."""

from typing import NamedTuple

from gfn.gflownet import GFlowNet

from launcher.config.gflownet import MLPConfig
from launcher.config.schema import Config
from launcher.envs.problem import Problem
from launcher.errors import ConfigError
from launcher.gflownet.engine import Engine
from launcher.gflownet.fast.compiled import CompiledEngine
from launcher.gflownet.fast.layout import store_by_input
from launcher.gflownet.fast.tensor import TensorEngine
from launcher.gflownet.objective import Objective
from launcher.gflownet.torchgfn_engine import build_reference_engine
from launcher.training.parameters import FlatParameters

_MOST_ACTIONS = 2**15 - 1  # the kernels hold an action in 16 bits


class Choice(NamedTuple):
    engine: Engine
    parameters: FlatParameters
    name: str
    note: str


def build_engine(config: Config, model: GFlowNet, problem: Problem, objective: Objective) -> Choice:
    def flatten() -> FlatParameters:
        return FlatParameters(model, objective.config.lr, {"logZ": objective.config.lr_log_z})

    if config.engine == "torchgfn" or problem.lattice is None:
        reason = f"the fast engine does not serve this environment ({problem.description})"
        if config.engine == "fast":
            raise ConfigError(f"engine: {reason}. Use engine=auto.")
        note = f"torchgfn, because {reason}" if config.engine == "auto" else "torchgfn"
        return Choice(
            build_reference_engine(model, problem, objective), flatten(), "torchgfn", note
        )

    obstacle = _obstacle_to_compiling(config, problem)
    if obstacle and config.fast_path == "compiled":
        raise ConfigError(f"fast_path: the compiled path does not serve {obstacle}. Use auto.")
    if obstacle or config.fast_path == "tensor":
        note = f"fast (tensor path, for {obstacle})" if obstacle else "fast (tensor path)"
        return Choice(TensorEngine(model, problem, objective), flatten(), "fast", note)
    store_by_input(model)
    parameters = flatten()
    engine = CompiledEngine(model, problem, objective, parameters)
    return Choice(engine, parameters, "fast", "fast (compiled path)")


def _obstacle_to_compiling(config: Config, problem: Problem) -> str | None:
    policy = config.policy
    obstacles = {
        "a GPU": problem.env.device.type != "cpu",
        "bf16": config.hardware.precision == "bf16",
        "a policy other than a ReLU MLP": not (
            isinstance(policy, MLPConfig) and policy.activation == "relu"
        ),
        "a loss of your own": config.algorithm.name == "custom",
        "so many actions": problem.env.n_actions > _MOST_ACTIONS,
    }
    return next((name for name, applies in obstacles.items() if applies), None)
