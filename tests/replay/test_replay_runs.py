"""Replay on real ranks, and every replay and sync option across a kill."""

import time
from pathlib import Path

import numpy as np
import pytest
import torch

import launcher
from launcher.config.roles import ReplayConfig
from launcher.replay.buffer import Buffer
from launcher.replay.remote import RemoteReplay, serve
from support.agents import on_ranks
from support.runs import PLUGINS, QUIET, TINY, checkpoint, cli, column, rows, train, weights
from support.trajectories import assert_whole, walks

REMOTE = ("hardware.nproc_per_node=3", "replay.num_remote_buffers=1")


def exchange(ranks, size, rounds, delay):
    """Trainer r sends trajectories numbered from 10,000 r. Those of trainer 0 are all modes."""

    class Slow(Buffer):
        def add(self, batch, is_mode):
            time.sleep(delay)
            self.finished = [*getattr(self, "finished", []), time.monotonic()]
            return super().add(batch, is_mode)

    if not ranks.is_trainer:
        buffer = Slow(ReplayConfig("fifo"), seed=0)
        serve(buffer, ranks.topology.clients_of(ranks.rank), timeout=60)
        return buffer.finished
    replay, replies = RemoteReplay(ranks.rank, ranks.topology, timeout=60), []
    for turn in range(rounds):
        fresh = walks(10_000 * ranks.rank + turn * size, [1] * size)
        replies.append(
            (replay.exchange(fresh, np.full(size, ranks.rank == 0), 60), time.monotonic())
        )
    replay.close()
    return replies


@pytest.mark.parametrize("size", [1, 500])  # within the first frame of a message, and beyond it
def test_what_one_trainer_sampled_reaches_the_other(size):
    *trainers, _ = on_ranks(exchange, 2, 1, 1, size, 2, 0)
    for rank, ((first, _), (second, _)) in enumerate(trainers):
        assert first.replayed is None
        assert_whole(second.replayed)
        assert set(second.replayed.indices // 10_000) == {0, 1}
        assert (second.novelty, second.size, second.modes) == (size * (rank == 0), 2 * size, size)


def test_a_trainer_never_gets_more_than_one_message_ahead_of_a_slow_buffer():
    replies, finished = on_ranks(exchange, 1, 1, 1, 2, 5, 0.05)
    returned = [moment for _, moment in replies]
    assert all(later > done for later, done in zip(returned[1:], finished, strict=False))


def test_a_buffer_rank_counts_in_neither_the_batch_nor_the_budget():
    summary = train("run", *TINY, "replay=fifo", *REMOTE, "schedule=debug", "replay.warmup=32")
    assert (summary["world_size"], summary["num_training_ranks"]) == (3, 2)
    assert summary["per_node_batch_size"] == 8
    assert column("run", "trajectories") == [16, 32, 48, 64, 80]
    # A reply is used one iteration after it was asked for.
    assert column("run", "replay/replayed") == [0, 0, 0, 16, 16]
    assert column("run", "replay/size") == [0, 16, 32, 48, 64]
    assert checkpoint("run")["replay"][0]["buffer"]["indices"].sort()[0].tolist() == list(range(80))


def test_a_buffer_rank_adds_nothing_to_the_gradient():
    job = (*TINY, "schedule=debug", "hardware.precision=fp64", "algorithm=db")
    train("alone", *job)
    train("served", *job, "replay=fifo", "replay.share=0", *REMOTE)
    torch.testing.assert_close(weights("served"), weights("alone"), rtol=0, atol=1e-9)


@pytest.mark.parametrize("loss", ["tb", "db", "fm", "log_variance"])
def test_replayed_trajectories_train_alike_on_both_engines(loss):
    job = (*TINY, "schedule=debug", "hardware.precision=fp64", f"algorithm={loss}", "replay=fifo")
    job += ("replay.capacity=20", "replay.share=0.2")
    train("fast", *job, "hardware.micro_batch_size=3")
    train("torchgfn", *job, "engine=torchgfn")
    torch.testing.assert_close(weights("fast"), weights("torchgfn"), rtol=0, atol=1e-9)
    assert column("fast", "replay/replayed") == [0, 4, 4, 4, 4]
    assert column("fast", "replay/size") == [16, 20, 20, 20, 20]


def test_a_replayed_trajectory_is_not_scored_again():
    counting = ("+env.reward._target_=interrupted.counting", "eval.max_states=0")
    train("run", *TINY, *counting, "schedule=debug", "replay=fifo", config_dir=PLUGINS)
    train("plain", *TINY, *counting, "schedule=debug", config_dir=PLUGINS)
    calls = Path("calls").read_text().split()
    assert calls[: len(calls) // 2] == calls[len(calls) // 2 :]
    assert calls.count("16") == 2 * 5


OPTIONS = {
    "fifo": ("replay=fifo", "hardware.nproc_per_node=2"),
    "prioritized-remote": ("replay=prioritized", *REMOTE),
    "diverse-average": ("replay=diverse", "sync=average", "sync.every=4", *REMOTE),
    "fifo-independent": ("replay=fifo", "sync=independent", *REMOTE),
    "selective": (
        *("sync=selective", "sync.every=3", "sync.epsilon_range=[0,0.5]", "sync.redraw=true"),
        *("replay=diverse", "sync.score=novelty", "hardware.nproc_per_node=2"),
    ),
    "selective-restart": (
        *("sync=selective", "sync.threshold=0", "sync.warmup=2", "sync.cooldown=4"),
        *("sync.restart=true", "hardware.nproc_per_node=2"),
    ),
}
JOB = (
    *TINY,
    "+env.reward._target_=interrupted.killed_once",
    "env.mode_threshold=2",
    "replay.capacity=12",
    "schedule.n_trajectories=192",
    "checkpoint.every=5",
)


def assert_same_run(found, expected):
    for key in ("agents", "replay", "sync"):
        torch.testing.assert_close(
            checkpoint(found)[key], checkpoint(expected)[key], rtol=0, atol=0, equal_nan=True
        )
    assert column(found, "train/loss") == column(expected, "train/loss")


@pytest.mark.parametrize("option", OPTIONS)
def test_each_option_survives_a_kill(option):
    train("whole", *JOB, *OPTIONS[option], config_dir=PLUGINS)
    Path("kill").touch()
    with pytest.raises(launcher.LauncherError, match="Rank 1 was killed"):
        train("killed", *JOB, *OPTIONS[option], config_dir=PLUGINS)
    assert checkpoint("killed")["progress"]["iteration"] == 5
    launcher.run("resume=killed")
    assert_same_run("killed", "whole")


@pytest.mark.extended
@pytest.mark.parametrize("option", OPTIONS)
def test_each_option_runs_under_torchrun(option):
    ranks = train("started", *JOB, *OPTIONS[option], config_dir=PLUGINS)["world_size"]
    flags = ("--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}")
    job = ("--config-dir", PLUGINS, *QUIET, *JOB, *OPTIONS[option], "hydra.run.dir=joined")
    result = cli(*job, torchrun=flags)
    assert result.returncode == 0, result.stderr
    assert_same_run("joined", "started")


def test_buffers_come_back_whole_on_other_ranks():
    def held():
        parts = [part["buffer"] for part in checkpoint("run")["replay"] if "buffer" in part]
        return len(parts), sorted(index for part in parts for index in part["indices"].tolist())

    train("run", *TINY, "replay=fifo", "schedule.n_trajectories=32", "hardware.nproc_per_node=3")
    assert held() == (3, list(range(32)))
    launcher.run("resume=run", "schedule.n_trajectories=64", *REMOTE)
    assert held() == (1, list(range(64)))
    launcher.run(
        "resume=run",
        "schedule.n_trajectories=96",
        "replay.num_remote_buffers=0",
        "hardware.nproc_per_node=2",
    )
    assert held() == (2, list(range(96)))
    assert len(rows("run")) == 6


def test_the_number_of_agents_cannot_change():
    train("run", *TINY, "sync=average", "schedule=debug", "hardware.nproc_per_node=2")
    with pytest.raises(launcher.ConfigError, match=r"num_agent_groups.*was 2, and is now 3"):
        launcher.run("resume=run", "schedule.n_trajectories=96", "hardware.nproc_per_node=3")


def test_the_death_of_a_buffer_rank_ends_the_job():
    Path("kill-buffer").touch()
    with pytest.raises(launcher.LauncherError, match="Rank 2 was killed by SIGKILL"):
        train("run", *JOB, "replay=fifo", *REMOTE, config_dir=PLUGINS)
