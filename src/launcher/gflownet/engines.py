"""Chooses the engine for a job."""

from typing import NamedTuple

from gfn.gflownet import GFlowNet

from launcher.config.schema import Config
from launcher.envs.problem import Problem
from launcher.gflownet.engine import Engine
from launcher.gflownet.objective import Objective
from launcher.gflownet.reference import ReferenceEngine
from launcher.training.parameters import FlatParameters


class Choice(NamedTuple):
    engine: Engine
    parameters: FlatParameters
    name: str
    note: str


def build_engine(config: Config, model: GFlowNet, problem: Problem, objective: Objective) -> Choice:
    loss = objective.config
    parameters = FlatParameters(model, loss.lr, {"logZ": loss.lr_log_z})
    return Choice(ReferenceEngine(model, problem, objective), parameters, "torchgfn", "torchgfn")
