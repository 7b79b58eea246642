"""Ranks that torchrun started. Where its agent plays no part, the tests set its environment."""

import os
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from launcher.tracking.report import read_sweep
from support import faulty, runs
from support.faulty import ARGUMENTS, TWO_RANKS, assert_uninterrupted
from support.launches import launched
from support.machine import free_port
from support.offline_wandb import read_runs


def torchrun(*arguments, flags=()):
    flags = [
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
        *flags,
    ]
    return runs.cli(*arguments, torchrun=flags)


@contextmanager
def two_ranks(*arguments, second=()):
    """Start both ranks, and give rank 1 the `second` overrides as well."""
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    with ExitStack() as stack:
        yield [
            stack.enter_context(launched(*arguments, *own, RANK=n, LOCAL_RANK=n, **group))
            for n, own in (("0", ()), ("1", second))
        ]


def test_torchrun_matches_the_self_started_run_in_one_folder_and_one_wandb_run():
    done = torchrun(*ARGUMENTS, "wandb.mode=offline")
    assert done.returncode == 0, done.stderr
    (folder,) = Path("outputs").glob("*/*")
    assert_uninterrupted(folder, TWO_RANKS)
    (run,) = read_runs(Path())
    assert [row["train/loss"] for row in run.history] == runs.column(folder, "train/loss")
    assert done.stdout.count("Training tb") == 1


@pytest.mark.extended
def test_a_restart_by_torchrun_goes_on_in_the_same_folder(cue):
    cue("kill", iteration=23, rank=1, once=True)
    done = torchrun(*ARGUMENTS, flags=["--max-restarts=1"])
    assert done.returncode == 0, done.stderr
    assert "resumed: after iteration 20" in done.stdout
    (folder,) = Path("outputs").glob("*/*")
    assert_uninterrupted(folder, TWO_RANKS)


@pytest.mark.extended
def test_a_sweep_gives_all_ranks_the_same_job_and_outlives_a_failure(cue):
    cue("raise", rank=1, job=1)
    assert torchrun("-m", *ARGUMENTS, "seed=0,1,2").returncode == 1
    (folder,) = Path("multirun").glob("*/*")
    jobs = read_sweep(folder)
    assert [job.status for job in jobs] == ["finished", "failed", "finished"]
    assert jobs[1].error.startswith("Rank 1 failed")
    assert_uninterrupted(folder / "2", TWO_RANKS, "seed=2")


@pytest.mark.parametrize(
    ("both", "second", "message"),
    [
        ((), ("algorithm.lr=0.5",), "algorithm.lr: it is 0.001 on rank 0, but 0.5 on rank 1"),
        (("-m",), ("seed=0,1",), "the sweep: it is 1 job on rank 0, but 2 jobs on rank 1"),
        (("-m", "hydra/sweeper=optuna"), (), "each rank would run a sweep of its own"),
    ],
)
def test_ranks_that_would_differ_are_refused(both, second, message):
    with two_ranks(*ARGUMENTS, *both, second=second) as ranks:
        assert all(message in rank.expect(2) for rank in ranks)
    assert list(Path().rglob("job.json")) == []


def test_all_ranks_hear_that_the_folder_holds_another_job():
    faulty.train("run")
    with two_ranks(*ARGUMENTS, "hydra.run.dir=run", "seed=1") as ranks:
        assert all("seed was 0, and is now 1" in rank.expect(2) for rank in ranks)


@pytest.mark.parametrize(
    ("action", "message"), [("raise", "Rank 1 failed: "), ("kill", "Rank 1 stopped answering")]
)
def test_a_survivor_names_the_rank_at_fault(cue, action, message):
    fault = cue(action, rank=1)
    with two_ranks(*ARGUMENTS) as ranks:
        assert f"error: {message}" in ranks[0].expect(1)
    assert fault.seconds_ago() < 15


@pytest.mark.extended
def test_a_signal_stops_the_sweep_on_all_ranks_even_a_buffer(cue):
    crawl = cue("crawl")
    buffer = ("replay=fifo", "replay.num_remote_buffers=1")
    with two_ranks("-m", *ARGUMENTS, *buffer, "seed=0,1", "hydra.sweep.dir=sweep") as ranks:
        os.kill(crawl.wait(), signal.SIGTERM)
        for rank in ranks:
            rank.expect(143)
    assert [job.status for job in read_sweep(Path("sweep"))] == ["stopped", "pending"]
