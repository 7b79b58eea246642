"""Chooses the engine for a job."""

from typing import NamedTuple

from gfn.gflownet import GFlowNet

from launcher.config.schema import Config
from launcher.envs.problem import Problem
from launcher.gflownet.engine import Engine
from launcher.gflownet.objective import Objective
from launcher.gflownet.torchgfn_engine import build_reference_engine
from launcher.training.parameters import FlatParameters


class Choice(NamedTuple):
    engine: Engine
    parameters: FlatParameters
    name: str
    note: str


def build_engine(config: Config, model: GFlowNet, problem: Problem, objective: Objective) -> Choice:
    loss = objective.config
    parameters = FlatParameters(model, loss.lr, {"logZ": loss.lr_log_z})
    engine = build_reference_engine(model, problem, objective)
    return Choice(engine, parameters, "torchgfn", "torchgfn")
