"""Hydra's basic sweeper and launcher."""

import os
import re
import signal
from pathlib import Path

import psutil
import pytest
import torch

import launcher
from launcher.tracking.report import read_sweep
from support import faulty, runs
from support.faulty import ARGUMENTS, FP64, TWO_RANKS, assert_uninterrupted
from support.launches import launched, run, survivors
from support.offline_wandb import read_runs

SWEEP = ("-m", *ARGUMENTS, "hydra.sweep.dir=sweep")


def statuses():
    return [job.status for job in read_sweep(Path("sweep"))]


def test_twelve_jobs_with_a_failure_and_an_interruption(cue):
    cue("raise", job=2)
    crawl = cue("crawl", job=6)
    with launched(*SWEEP, "seed=range(12)") as sweep:
        crawl.wait()
        family = sweep.family()
        os.killpg(sweep.pid, signal.SIGINT)
        first = sweep.expect(130)
    assert survivors(family) == []
    assert statuses() == [
        *["finished"] * 2,
        "failed",
        *["finished"] * 3,
        "stopped",
        *["pending"] * 5,
    ]
    assert "To go on with the jobs that have not finished" in first
    before = {job: Path(f"sweep/{job}/metrics.jsonl").read_text() for job in (0, 1, 3, 4, 5, 6)}

    crawl.cancel()
    second = run(*SWEEP, "seed=range(12)", status=1)
    assert statuses() == [*["finished"] * 2, "failed", *["finished"] * 9]
    # Rows hold their times, so an iteration that was trained again would differ.
    for job, rows in before.items():
        assert Path(f"sweep/{job}/metrics.jsonl").read_text().startswith(rows)
    assert second.count("has already finished") == 5
    assert_uninterrupted("sweep/6", "seed=6")

    assert re.search(r"\n *2 +seed=2 +failed .*the oracle is down", second)
    assert len(re.findall(r"\n *\d+ +seed=\d+ +finished +\d", second)) == 11
    report = Path("sweep/report.html").read_text()
    assert all(re.search(rf"seed={job}\b|>{job}<", report) for job in range(12))
    assert "the oracle is down" in report


def test_four_jobs_of_two_ranks_leave_four_wandb_runs_in_one_group():
    grid = ("+experiment=hypergrid", "seed=0,1", "algorithm=tb,db", TWO_RANKS)
    run("-m", *grid, "schedule=debug", "log.report=false", "hydra.sweep.dir=sweep")
    logged = read_runs(Path("sweep"))
    jobs = [(job.config["seed"], job.config["algorithm"]["name"]) for job in logged]
    assert jobs == [(0, "tb"), (0, "db"), (1, "tb"), (1, "db")]
    assert len({job.id for job in logged}) == 4
    assert {job.group for job in logged} == {f"{Path.cwd().name}/sweep"}
    for number, job in enumerate(logged):
        assert "seed={} algorithm={}".format(*jobs[number]) in job.name
        assert [row["trajectories"] for row in job.history] == [16, 32, 48, 64, 80]
        losses = runs.column(f"sweep/{number}", "train/loss")
        assert [row["train/loss"] for row in job.history] == losses
        assert (job.history[0]["ranks/world_size"], job.exit_code) == (2, 0)


def test_a_crash_in_a_one_rank_job_does_not_end_the_sweep(cue):
    cue("kill", job=0)
    assert "Rank 0 was killed by SIGKILL" in run(*SWEEP, "seed=0,1", status=1)
    assert statuses() == ["failed", "finished"]


@pytest.mark.extended
def test_a_signal_too_late_for_its_job_stops_the_next(cue):
    last = cue("crawl", iteration=faulty.ITERATIONS, seconds=3)
    with launched(*SWEEP, "seed=0,1") as sweep:
        last.wait()
        os.kill(sweep.pid, signal.SIGTERM)
        sweep.expect(143)
    assert statuses() == ["finished", "pending"]


def test_nothing_leaks_from_one_job_into_the_next(cue):
    watch = cue("crawl", iteration=1, rank=0, seconds=0, once=True)
    run(*SWEEP, "hardware.precision=fp64,fp32", TWO_RANKS)
    assert runs.weights("sweep/1").dtype == torch.float32
    assert_uninterrupted("sweep/0", FP64)
    assert_uninterrupted("sweep/1", TWO_RANKS)
    assert not psutil.pid_exists(watch.wait())


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ("env.height=5,6,1", r"Job 2 \(.*\): env\.height"),
        ("hardware.nproc_per_node=1,9", r"Job 1 \(.*\): schedule\.steps"),
        (
            "++env.reward._target_=faults.reward,faults.rewad",
            r"Job 1 \(.*\): env\.reward.*rewad",
        ),
        ("algorithm.lr=interval(0,1)", "hydra/sweeper=optuna"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(axis, message):
    others = [
        argument for argument in SWEEP if "_target_" not in axis or "_target_" not in argument
    ]
    assert re.search(message, run(*others, axis, status=2))
    assert not Path("sweep").exists()


def test_each_job_resolves_its_own_interpolations():
    run(*SWEEP, "seed=3,4", "hydra.sweep.subdir=seed-${seed}-${hydra.job.num}")
    assert launcher.load("sweep/seed-4-1").config.env.reward.arguments == {"job": 4}
    assert statuses() == ["finished"] * 2


@pytest.mark.extended
def test_a_sweep_can_resume_runs_in_their_own_folders():
    """As `resume=DIR cluster=slurm` does."""
    for seed in (0, 1):
        faulty.train(f"run{seed}", f"seed={seed}", "schedule.n_trajectories=80")
    run("-m", "resume=run0,run1", "schedule.n_trajectories=93", "hydra.sweep.dir=sweep")
    assert statuses() == ["finished"] * 2
    assert [runs.summary(f"run{seed}")["iterations"] for seed in (0, 1)] == [11, 11]


@pytest.mark.extended
def test_a_folder_takes_no_other_sweep_and_no_single_job():
    run(*SWEEP, "seed=0,1")
    listing = Path("sweep/sweep.json").read_text()
    assert "seed was 1, and is now 2" in run(*SWEEP, "seed=0,2", status=2)
    assert "holds a sweep" in run(*ARGUMENTS, "hydra.run.dir=sweep", status=2)
    assert "holds a single job" in run("-m", *ARGUMENTS, "hydra.sweep.dir=sweep/0", status=2)
    assert Path("sweep/sweep.json").read_text() == listing
