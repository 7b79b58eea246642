"""Jobs side by side, under Hydra's joblib launcher."""

import os
import signal
from pathlib import Path

import pytest

from launcher.launch.resources import usable_cores
from launcher.tracking.report import read_sweep
from support import runs
from support.faulty import ARGUMENTS, TWO_RANKS, assert_uninterrupted
from support.launches import launched, survivors

pytestmark = pytest.mark.extended

JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=sweep")


def test_two_rank_jobs_run_side_by_side_fail_alone_and_stop_together(cue):
    cue("kill", job=1, rank=1)
    crawls = [cue("crawl", job=job, seconds=2) for job in (0, 3)]
    with launched("-m", *ARGUMENTS, *JOBLIB, TWO_RANKS, "seed=range(5)") as sweep:
        # Job 0 holds one worker while the other goes through jobs 1, 2 and 3.
        assert len({crawl.wait() for crawl in crawls}) == 2
        family = sweep.family()
        os.kill(sweep.pid, signal.SIGTERM)
        sweep.expect(143)
    assert survivors(family) == []
    statuses = [job.status for job in read_sweep(Path("sweep"))]
    assert statuses == ["stopped", "failed", "finished", "stopped", "pending"]
    assert_uninterrupted("sweep/2", TWO_RANKS, "seed=2")
    assert runs.checkpoint("sweep/3")["progress"]["iteration"] >= 13


def test_workers_share_the_cores_and_do_not_outlive_a_killed_sweep(cue):
    stuck = [cue("sleep", job=job) for job in (0, 1)]
    with launched("-m", *ARGUMENTS, *JOBLIB, "hardware.threads=null", "seed=0,1") as sweep:
        assert [fault.met()["threads"] for fault in stuck] == [max(1, usable_cores() // 2)] * 2
        family = sweep.family()
        os.kill(sweep.pid, signal.SIGKILL)
        assert survivors(family) == []
