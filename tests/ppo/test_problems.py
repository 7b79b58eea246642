"""PPO in the environments of GFlowNets, with their exact evaluation."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import launcher
from support import runs
from support.ppo import FP64, GRID, collect, task_of, train

SHORT = ("schedule.n_trajectories=32", "eval.n_samples=20")


def grid_reward(point, height):
    offsets = [abs(x / (height - 1) - 0.5) for x in point]
    return 0.1 + 0.5 * all(d > 0.25 for d in offsets) + 2 * all(0.3 < d < 0.4 for d in offsets)


@torch.no_grad()
def terminal_probabilities(actor, height):
    """Push the probability through the grid, one cell at a time."""
    arriving, ending = {(0, 0): 1.0}, {}
    for x, y in itertools.product(range(height), repeat=2):
        logits = actor(torch.eye(height, dtype=torch.float64)[[x, y]].flatten())
        logits[torch.tensor([x == height - 1, y == height - 1, False])] = -torch.inf
        right, up, ending[x, y] = (arriving[x, y] * logits.softmax(0)).tolist()
        arriving[x + 1, y] = arriving.get((x + 1, y), 0) + right
        arriving[x, y + 1] = arriving.get((x, y + 1), 0) + up
    return ending


def test_exact_evaluation_and_samples_agree_with_a_walk_through_the_grid():
    metrics = train("run", *GRID, FP64)["metrics"]
    run = launcher.load("run")
    ending = terminal_probabilities(run.model.actor, 4)
    learned = np.array(list(ending.values()))
    rewards = np.array([grid_reward(point, 4) for point in ending])
    assert metrics["eval/l1"] == pytest.approx(abs(learned - rewards / rewards.sum()).sum())
    assert metrics["eval/mean_reward"] == pytest.approx(learned @ rewards)

    frame = run.sample(4000)
    points = [tuple(point) for point in frame["object"].to_list()]
    assert [points.count(point) / 4000 for point in ending] == pytest.approx(learned, abs=0.025)
    assert frame["log_reward"].exp().to_list() == pytest.approx([grid_reward(p, 4) for p in points])
    assert frame["log_pf"][points.index((0, 0))] == pytest.approx(math.log(ending[0, 0]))


@pytest.mark.parametrize(("maximize", "paid"), [("reward", float), ("log_reward", math.log)])
def test_only_the_exit_is_paid(maximize, paid):
    with task_of(*GRID, f"algorithm.maximize={maximize}") as task:
        episodes = collect(task, range(30), micro_batch_size=8).episodes
    cuts = np.cumsum(episodes.lengths)[:-1]
    for actions, rewards in zip(
        *(np.split(x, cuts) for x in (episodes.actions, episodes.rewards)), strict=True
    ):
        reward = grid_reward(np.bincount(actions, minlength=3)[:2], 4)
        assert rewards == pytest.approx([0] * (len(actions) - 1) + [paid(reward)])


@pytest.mark.parametrize(
    "overrides",
    [
        ("env=sequence", "policy=transformer", "policy.hidden_dim=8"),
        ("env=sequence", "policy=tabular"),
        ("env=sequence", "eval.max_states=0"),
        ("env=set_addition",),
        ("env=graph", "env.n_nodes=3"),
    ],
    ids=" ".join,
)
def test_other_spaces_and_policies_train(overrides):
    summary = runs.train("run", "algorithm=ppo", "schedule=debug", *SHORT, *overrides)
    score = "eval/sampled_mean_reward" if "eval.max_states=0" in overrides else "eval/mean_reward"
    assert summary["metrics"][score] > 0


@pytest.mark.extended
def test_one_sweep_shows_reward_maximising_beside_reward_matching():
    sweep = ("-m", "+experiment=hypergrid", "algorithm=tb,ppo", "hydra.sweep.dir=sweep")
    done = runs.cli(
        *sweep, "schedule.n_trajectories=8K", "wandb.mode=disabled", "hardware.threads=1"
    )
    assert done.returncode == 0, done.stderr
    tb, ppo = (runs.summary(f"sweep/{job}")["metrics"] for job in (0, 1))
    assert tb["eval/l1"] < 0.3 and ppo["eval/l1"] > 1
    assert ppo["eval/mean_reward"] == pytest.approx(2.6, abs=0.05)
    assert json.loads(Path("sweep/1/snapshot.json").read_text())["distribution"]["kind"] == "grid"
