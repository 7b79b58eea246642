"""A plain torchgfn training loop. Arguments: the launcher's overrides for the same work."""

import sys
from functools import partial

import torch
from gfn.gym import HyperGrid
from serve import serve

from launcher.config.compose import to_config
from launcher.config.env import HyperGridConfig
from launcher.entry.command import Command
from launcher.envs.catalog import build_problem
from launcher.gflownet.models import build_model

torch.set_num_threads(1)
torch.set_flush_denormal(True)
torch.distributions.Distribution.set_default_validate_args(False)

config, _ = to_config(Command(tuple(sys.argv[1:])).compose())
# The launcher only builds the modules here: they are torchgfn's own.
problem = build_problem(config.env, torch.device("cpu"))
model = build_model(config.algorithm, config.policy, problem, key=0)
env = problem.env
if isinstance(config.env, HyperGridConfig):
    env = HyperGrid(config.env.ndim, config.env.height, validate_modes=False)

networks = [p for name, p in model.named_parameters() if name != "logZ"]
log_z = [p for name, p in model.named_parameters() if name == "logZ"]
optimizer = torch.optim.Adam([{"params": networks}, {"params": log_z, "lr": 0.1}], 1e-3, fused=True)


def train(iterations: int, reuse: bool) -> float:
    steps = 0
    for _ in range(iterations):
        with torch.set_grad_enabled(reuse):
            batch = model.sample_trajectories(env, config.schedule.batch_size, save_logprobs=reuse)
        loss = model.loss(env, model.to_training_samples(batch), recalculate_all_logprobs=not reuse)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += int(batch.terminating_idx.sum())
    return steps / iterations / config.schedule.batch_size


serve(
    {
        "sampling without gradients": partial(train, reuse=False),
        "reusing the sampler's log-probabilities": partial(train, reuse=True),
    }
)
