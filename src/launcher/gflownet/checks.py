"""Checks that need the model. They are made once, before any rank starts."""

from gfn.gflownet import GFlowNet

from launcher.config.env import CustomEnvConfig
from launcher.config.gflownet import GFlowNetOptions
from launcher.config.schema import Config
from launcher.envs.check import check_problem
from launcher.envs.problem import Problem
from launcher.gflownet.models import forward_policy
from launcher.gflownet.torchgfn_engine import require_option

_QUICK = 16  # trajectories, each of which costs a call of the user's reward


def check_model(config: Config, model: GFlowNet, problem: Problem) -> None:
    policy = forward_policy(model)
    if isinstance(config.env, CustomEnvConfig):
        check_problem(problem, _QUICK, None if problem.n_actions else policy, config.seed)
    loss, sync, training = config.algorithm, config.sync, config.mode == "train"
    assert isinstance(loss, GFlowNetOptions)
    for key, name, used in (
        ("algorithm.epsilon", "epsilon", training and loss.epsilon != 0),
        ("algorithm.temperature", "temperature", training and loss.temperature != 1),
        ("sync.epsilon_range", "epsilon", training and sync.epsilon_range),
        ("sync.temperature_range", "temperature", training and sync.temperature_range),
        ("sample.temperature", "temperature", not training and config.sample.temperature != 1),
    ):
        if used:
            require_option(policy, problem, name, key)
