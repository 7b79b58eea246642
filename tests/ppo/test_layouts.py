"""Ranks, micro-batches and interruptions do not change what PPO learns."""

from pathlib import Path

import pytest
import torch

import launcher
from launcher import LauncherError
from support import runs
from support.ppo import CARTPOLE, DRIFT, FP64, GRID, NORMALISED, train

THREE = "hardware.nproc_per_node=3"


def assert_same_run(folder, reference):
    rows = runs.rows(reference)
    assert len(rows) == 6
    for ours, theirs in zip(runs.rows(folder), rows, strict=True):
        names = ["env_steps", *(name for name in theirs if name.startswith(("train/", "eval/")))]
        assert {n: ours[n] for n in names} == pytest.approx({n: theirs[n] for n in names}, abs=1e-9)
    torch.testing.assert_close(runs.weights(folder), runs.weights(reference), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "job",
    [
        # Minibatches longer than an episode, so that a micro-batch of one episode cuts them up.
        (*CARTPOLE, *NORMALISED, "algorithm.minibatch_size=90"),
        # Minibatches of two steps, so that some rank has nothing in each of them.
        (*DRIFT, *NORMALISED, "algorithm.minibatch_size=2", "algorithm.epochs=1"),
        (*GRID, "algorithm.minibatch_size=8"),
    ],
    ids=["discrete", "continuous", "grid"],
)
def test_three_ranks_with_micro_batches_train_as_one_rank_does(job):
    train("one", *job, FP64)
    train("three", *job, FP64, THREE, "hardware.micro_batch_size=1")
    assert runs.column("three", "per_node_batch_size") == [2] * 6
    assert_same_run("three", "one")


def test_two_ranks_killed_and_resumed_on_three_train_as_one_rank_does():
    mortal = f"env.wrappers=[{{_target_:rl_envs.Mortal,cue:'{Path.cwd()}/cue',life:4}}]"
    job = (*DRIFT, *NORMALISED, FP64, mortal, "algorithm.minibatch_size=16", "checkpoint.every=2")
    train("whole", *job)
    Path("cue").touch()
    with pytest.raises(LauncherError, match="SIGKILL"):
        train("killed", *job, "hardware.nproc_per_node=2")
    assert runs.checkpoint("killed")["progress"]["iteration"] == 2
    launcher.run("resume=killed", THREE, "hardware.micro_batch_size=2")
    assert runs.column("killed", "ranks/world_size") == [2, 2, 3, 3, 3, 3]
    assert_same_run("killed", "whole")


def test_neither_evaluation_nor_the_memory_search_changes_training():
    job = (*DRIFT, *NORMALISED, FP64)
    train("plain", *job)
    summary = train("busy", *job, "eval.every=1", "hardware.micro_batch_size=auto")
    assert summary["micro_batch_size"] == 7
    assert len(runs.column("busy", "eval/return")) == 6
    assert_same_run("busy", "plain")


def test_averaged_agents_end_with_one_model_and_one_normaliser():
    job = (*CARTPOLE, *NORMALISED, "algorithm.minibatch_size=16", "sync.score=reward")
    summary = train("run", *job, THREE, "sync=average", "sync.every=2", "sync.num_agent_groups=2")
    assert runs.column("run", "agents/0/loss") != runs.column("run", "agents/1/loss")
    assert torch.equal(runs.weights("run", 0), runs.weights("run", 1))
    assert (
        runs.checkpoint("run")["agents"][1]["model"]["observations.count"] == summary["env_steps"]
    )


def test_an_agent_that_starts_over_keeps_the_shared_normaliser():
    sync = ("sync=selective", "sync.every=2", "sync.restart=true", "hardware.nproc_per_node=2")
    summary = train("run", *DRIFT, *NORMALISED, *sync)
    assert summary["metrics"]["sync/replacements"] == 2
    for agent in runs.checkpoint("run")["agents"]:
        assert agent["model"]["observations.count"] == summary["env_steps"]
