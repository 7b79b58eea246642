"""Searches, under Hydra's Optuna sweeper."""

import json
import os
import signal
from pathlib import Path

import pytest
import yaml

from launcher.tracking.report import read_sweep
from support import runs
from support.faulty import ARGUMENTS, TWO_RANKS
from support.launches import launched, run

SEARCH = (
    *("-m", *ARGUMENTS, "hydra/sweeper=optuna", "hydra.sweep.dir=sweep"),
    *("hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=1"),
    "algorithm.lr=tag(log,interval(1e-4,1e-1))",
)


def best_value():
    return yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())["best_value"]


def test_a_search_of_two_rank_jobs_survives_a_failing_trial(cue):
    cue("raise", rank=1, once=True)
    output = run(*SEARCH, TWO_RANKS, "sweep.metric=eval/mean_reward", status=1)
    assert "ended early" not in output
    jobs = read_sweep(Path("sweep"))
    assert [job.status for job in jobs] == ["failed", "finished", "finished", "finished"]
    rewards = [runs.rows(job.folder)[-1]["eval/mean_reward"] for job in jobs[1:]]
    assert len(set(rewards)) == 3
    assert best_value() == pytest.approx(max(rewards))
    assert json.loads(Path("sweep/sweep.json").read_text())["goal"] == "maximize"


@pytest.mark.extended
def test_an_interrupted_search_goes_on_when_launched_again(cue):
    crawl = cue("crawl")
    with launched(*SEARCH) as search:
        crawl.wait()
        os.killpg(search.pid, signal.SIGINT)
        search.expect(130)
    assert [job.status for job in read_sweep(Path("sweep"))] == ["stopped"]
    crawl.cancel()
    assert run(*SEARCH).count("resumed: after iteration") == 1
    distances = [runs.rows(f"sweep/{job}")[-1]["eval/l1"] for job in range(4)]
    assert best_value() == pytest.approx(min(distances))
