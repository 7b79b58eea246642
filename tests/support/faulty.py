"""The job that recovery tests run, the cues for its faults, and what it gives with none."""

import json
import os
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import torch

from support import runs

# 8 trajectories 10 times, then 13 (which neither 2 nor 3 ranks divide) 30 times.
ITERATIONS = 40
JOB = (
    *runs.TINY,
    "+env.reward._target_=faults.reward",
    "+env.reward.job=${seed}",
    "schedule.steps=0:8 80:13",
    "schedule.n_trajectories=470",
    "checkpoint.every=5",
)
# For the command line. Add a folder.
ARGUMENTS = (f"--config-dir={runs.PLUGINS}", *runs.QUIET, *JOB)
TWO_RANKS, FP64 = "hardware.nproc_per_node=2", "hardware.precision=fp64"


def train(folder, *overrides):
    return runs.train(folder, *JOB, *overrides, config_dir=runs.PLUGINS)


class Cue:
    """Makes `faults.reward` do `action` from `iteration` on, in the job whose seed is `job`.

    "crawl" takes `seconds` over each iteration, so that a test can step in at any engine's speed.
    """

    def __init__(self, action, iteration=13, rank=None, job=0, once=False, seconds=0.5):
        folder = Path(os.environ["FAULTS"])
        self._path = folder / f"{time.monotonic_ns()}.cue"
        cue = {"action": action, "iteration": iteration, "rank": rank, "job": job, "once": once}
        (folder / "new").write_text(json.dumps(cue | {"seconds": seconds}))
        (folder / "new").replace(self._path)

    def wait(self):
        """Wait for a rank to meet the cue, and return its process id."""
        return self.met()["pid"]

    def seconds_ago(self):
        return time.time() - self.met()["time"]

    def cancel(self):
        self._path.unlink(missing_ok=True)

    def met(self):
        """Wait for a rank to meet the cue, and return its `pid`, its `threads` and the `time`."""
        mark = self._path.with_suffix(".met")
        runs.wait_until(mark.exists, "a rank to meet its cue")
        return json.loads(mark.read_text())


@cache
def uninterrupted(*overrides):
    """Return the losses and the final weights of the job when nothing goes wrong."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, FAULTS=folder):
        train(Path(folder) / "run", *overrides)
        return runs.column(Path(folder) / "run", "train/loss"), runs.weights(Path(folder) / "run")


def assert_uninterrupted(folder, *overrides):
    """Check that `folder` ended as the job with these overrides does.

    In fp64 that may have had another layout. In fp32 it must be the same, and so must every bit.
    """
    losses, weights = uninterrupted(*overrides)
    tolerance = 1e-6 if FP64 in overrides else 0
    assert runs.summary(folder)["status"] == "finished"
    assert runs.column(folder, "iteration") == list(range(1, ITERATIONS + 1))
    assert runs.column(folder, "train/loss") == pytest.approx(losses, rel=0, abs=tolerance)
    torch.testing.assert_close(runs.weights(folder), weights, rtol=0, atol=tolerance)
