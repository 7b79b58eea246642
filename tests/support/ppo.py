"""Small PPO jobs, and the tasks behind them."""

from launcher.batching.plan import Share
from launcher.training.task import Iteration
from support import runs, tasks

SMALL = (
    "algorithm=ppo",
    "policy.hidden_dim=16",
    "algorithm.lr=0.003",
    "algorithm.epochs=2",
    "algorithm.entropy_coef=0.01",
    "schedule.batch_size=7",
    "schedule.n_trajectories=42",
    "log.every=1",
)
NORMALISED = ("algorithm.normalize_observations=true", "algorithm.normalize_rewards=true")
FP64 = "hardware.precision=fp64"

CARTPOLE = ("env=gymnasium", "env.max_episode_steps=20")
CORRIDOR = ("env=gymnasium", "env.id=rl_envs:Corridor-v0")
DRIFT = ("env=gymnasium", "env._target_=rl_envs.Drift", "env.max_episode_steps=8")
GRID = ("env=hypergrid", "env.height=4", "eval.n_samples=50")


def train(folder, *overrides):
    return runs.train(folder, *SMALL, *overrides, config_dir=runs.PLUGINS)


def task_of(*overrides):
    return tasks.task_of(tasks.config_of(*SMALL, FP64, *overrides, config_dir=runs.PLUGINS))


def collect(task, indices, micro_batch_size=None):
    share = Share(len(indices), len(indices), indices, indices)
    return task.collect(Iteration(share, indices.start, 0.0), micro_batch_size)
