"""Builds the task that a config describes, in a process set up for it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch.distributions import Distribution

from launcher import rng
from launcher.config.checks import check_algorithm
from launcher.config.env import CustomEnvConfig
from launcher.config.ppo import GymnasiumConfig, PPOConfig
from launcher.config.schema import Config
from launcher.distributed.ranks import Ranks
from launcher.envs.catalog import build_problem
from launcher.envs.gym import as_gymnasium, name_of
from launcher.envs.torch_globals import default_dtype
from launcher.errors import ConfigError, LauncherError
from launcher.gflownet.checks import check_model
from launcher.gflownet.networks import Networks
from launcher.gflownet.task import GFlowNetTask
from launcher.jobs.job import Prepared
from launcher.plugins import describe, importable
from launcher.ppo.gym_world import GymWorld
from launcher.ppo.problem_world import ProblemWorld, require_discrete
from launcher.ppo.task import PPOTask
from launcher.replay.protocol import Replay
from launcher.training.adam import Adam
from launcher.training.task import Task


@contextmanager
def job_context(config: Config, threads: int | None = None) -> Iterator[None]:
    """Set what is global to a process for one job, and put it all back afterwards."""
    before = torch.get_num_threads(), random.getstate(), np.random.get_state()
    validating = Distribution._validate_args
    dtype = torch.float64 if config.hardware.precision == "fp64" else torch.float32
    try:
        with default_dtype(dtype), importable(config.plugin_path), torch.random.fork_rng([]):
            torch.set_num_threads(threads or before[0])
            # Each check is a host sync, and would raise on a NaN before the loop can explain it.
            Distribution.set_default_validate_args(False)
            # Our own draws are keyed. This is for a user's code that draws from a global generator.
            seed = rng.key(config.seed, rng.Stream.RESETS, "global") % 2**32
            for seed_generator in (random.seed, np.random.seed, torch.manual_seed):
                seed_generator(seed)
            yield
    finally:
        torch.set_num_threads(before[0])
        Distribution.set_default_validate_args(validating)
        random.setstate(before[1])
        np.random.set_state(before[2])


def build_task(config: Config, ranks: Ranks, replay: Replay | None = None) -> Task:
    env, algorithm = config.env, config.algorithm
    if isinstance(env, CustomEnvConfig):
        # Only its class tells which kind of environment a bare `_target_` is.
        env = as_gymnasium(env)
        check_algorithm(replace(config, env=env))
    if isinstance(env, GymnasiumConfig):
        assert isinstance(algorithm, PPOConfig)
        return PPOTask(config, algorithm, GymWorld(config, env), ranks)
    problem = build_problem(env, ranks.device)
    if not isinstance(algorithm, PPOConfig):
        return GFlowNetTask(config, algorithm, problem, ranks, replay)
    require_discrete(problem)
    # The networks of a GFlowNet, for a fair comparison. `learned` has them share no trunk.
    networks = Networks(replace(config.policy, backward="learned"), problem)
    if networks.target_is_estimator:
        raise ConfigError("policy: PPO takes a plain nn.Module, not an Estimator. Name its module.")
    world = ProblemWorld(config, algorithm, problem, networks.preprocessor, networks.make)
    return PPOTask(config, algorithm, world, ranks)


def try_task(config: Config, on_gpu: bool) -> Prepared:
    """Build the task on the CPU and take one step, so that bad input fails before any rank starts.

    This also compiles the kernels once, where otherwise each rank would.
    """
    if on_gpu and config.fast_path == "compiled":
        raise ConfigError("fast_path: compiled runs on CPUs only. Use auto, or hardware=cpu.")
    with job_context(config, threads=1):
        try:
            task = build_task(config, Ranks())
            if isinstance(task, GFlowNetTask):
                check_model(config, task.model, task.problem)
            Adam(task.parameters, task.grad_clip, task.adam_eps)
            task.rehearse(2)
        except LauncherError as error:
            raise ConfigError(str(error)) from None
        except Exception as error:
            if not (targets := _targets(config)):
                raise
            raise ConfigError(f"A trial step with {targets} failed: {describe(error)}") from None
    return prepared_from(config, task)


def prepared_from(config: Config, task: Task) -> Prepared:
    key = "env.data" if hasattr(config.env, "data") else "env.table"
    return Prepared(task.engine, {key: task.fingerprint}, tuple(task.warnings))


def _targets(config: Config) -> str:
    sections = (config.env, config.policy, config.algorithm)
    targets = [getattr(section, "target", None) for section in sections]
    names = [target.path for target in targets if target]
    if isinstance(config.env, GymnasiumConfig):
        names = [name_of(config.env), *(wrapper.path for wrapper in config.env.wrappers), *names]
    return ", ".join(dict.fromkeys(names))
