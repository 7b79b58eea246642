"""Signals stop a job with nothing lost, and no process outlives its launcher."""

import os
import shlex
import signal
import time

import pytest

import launcher
from support import runs
from support.faulty import ARGUMENTS, ITERATIONS, TWO_RANKS, assert_uninterrupted
from support.launches import launched, survivors

JOB = (*ARGUMENTS, "hydra.run.dir=run")
SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2]


@pytest.mark.parametrize(
    ("number", "receiver"),
    [
        # `make test` meets each signal and each receiver once, and CI every pair.
        pytest.param(number, receiver, marks=pytest.mark.extended if i != j else ())
        for i, number in enumerate(SIGNALS)
        for j, receiver in enumerate(["launcher", "group", "rank", "lone rank"])
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_signal_stops_the_job_at_a_checkpoint(cue, number, receiver):
    layout = () if receiver == "lone rank" else (TWO_RANKS,)
    crawl = cue("crawl", rank=len(layout))
    with launched(*JOB, *layout, "checkpoint.every=1K") as job:
        rank, family = crawl.wait(), job.family()
        os.kill({"rank": rank, "group": -job.pid}.get(receiver, job.pid), number)
        output = job.expect(128 + number)
    assert survivors(family) == []
    assert f"Stopped by {number.name}" in output
    assert "Traceback" not in output
    assert runs.summary("run")["status"] == "stopped"
    saved = runs.checkpoint("run")["progress"]["iteration"]
    assert 13 <= saved == runs.rows("run")[-1]["iteration"] < ITERATIONS

    crawl.cancel()
    printed = shlex.split(output.splitlines()[-1])
    assert printed[:3] == ["python", "-m", "launcher"]
    launcher.run(*printed[3:])
    assert_uninterrupted("run", *layout)


def test_a_signal_to_a_buffer_rank_stops_the_job(cue):
    crawl = cue("crawl")
    with launched(*JOB, TWO_RANKS, "replay=fifo", "replay.num_remote_buffers=1") as job:
        trainer = crawl.wait()
        server = next(process for process in job.family() if process.pid == trainer).parent()
        (buffer,) = (process for process in server.children() if process.pid != trainer)
        buffer.terminate()
        job.expect(128 + signal.SIGTERM)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_second_ctrl_c_exits_at_once(cue, ranks):
    stuck = cue("sleep", rank=ranks - 1)
    with launched(*JOB, f"hardware.nproc_per_node={ranks}") as job:
        stuck.wait()
        family = job.family()
        os.killpg(job.pid, signal.SIGINT)
        runs.wait_until(lambda: "Ctrl-C again" in job.output, "the answer to the first Ctrl-C")
        assert job.poll() is None
        pressed = time.monotonic()
        os.killpg(job.pid, signal.SIGINT)
        job.expect(130)
    assert time.monotonic() - pressed < 5
    assert survivors(family) == []


@pytest.mark.parametrize("state", ["crawl", "suspend", "deadlock"])
def test_no_rank_outlives_a_killed_launcher(cue, state):
    fault = cue(state, rank=1)
    with launched(*JOB, TWO_RANKS) as job:
        fault.wait()
        family = job.family()
        os.kill(job.pid, signal.SIGKILL)
        assert survivors(family) == []
    assert len(family) >= 4  # the launcher, its fork server and two ranks


def test_a_job_from_python_puts_the_signal_handlers_back():
    before = [signal.getsignal(number) for number in (*SIGNALS, signal.SIGALRM)]
    runs.train("run", *runs.TINY, "schedule=debug")
    assert [signal.getsignal(number) for number in (*SIGNALS, signal.SIGALRM)] == before
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
