"""Chooses how the `torchgfn` engine samples a problem."""

from gfn.gflownet import GFlowNet

from launcher.envs.problem import Problem
from launcher.gflownet.engine import Engine
from launcher.gflownet.objective import Objective
from launcher.gflownet.reference import ReferenceEngine


def build_reference_engine(model: GFlowNet, problem: Problem, objective: Objective) -> Engine:
    return ReferenceEngine(model, problem, objective)
