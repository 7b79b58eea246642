from fractions import Fraction
from typing import get_args

import numpy as np
import pytest
import torch

from launcher.config.env import GridReward, HyperGridConfig
from launcher.envs.hypergrid import GridProblem
from support.runs import column, train

R0, R1, R2 = 0.1, 0.5, 2.0


def within(height, low, high):
    """Whether each point of the plane is strictly between two distances from the middle."""
    offsets = [abs(Fraction(cell, height - 1) - Fraction(1, 2)) for cell in range(height)]
    inside = [Fraction(low) < offset < Fraction(high) for offset in offsets]
    return np.outer(inside, inside).ravel()


@pytest.mark.parametrize("reward", ["original", "deceptive"])
def test_rewards_are_right_at_every_height(reward):
    for height in (*range(2, 130), 201, 1001, 1041):  # the last is too large to be tabulated
        problem = GridProblem(HyperGridConfig(height=height, reward=reward), torch.device("cpu"))
        corners = within(height, "1/4", 1) if reward == "original" else ~within(height, "1/10", 1)
        expected = R0 + R1 * corners + R2 * within(height, "3/10", "2/5")
        points = np.indices((height, height)).reshape(2, -1).T
        np.testing.assert_allclose(np.exp(problem.log_rewards(points)), expected, rtol=1e-12)


@pytest.mark.parametrize("reward", get_args(GridReward))
def test_each_of_torchgfns_rewards_trains(reward):
    grid = {"bitwise_xor": ("env.height=16",), "conditional_multiscale": ("env.height=64",)}
    job = (f"env.reward={reward}", *grid.get(reward, ()), "policy.hidden_dim=32", "log.every=1")
    rates = ("algorithm.lr=0.01", "algorithm.lr_log_z=1")  # the sparse reward's floor is 1e-12
    train("run", *job, *rates, "schedule.n_trajectories=1600", "eval.n_samples=8")
    losses = column("run", "train/loss")
    assert np.mean(losses[-10:]) < np.mean(losses[:3]) / 2
