"""A real Slurm. Every job's reward is a plug-in from --config-dir."""

import os
import signal
from pathlib import Path

import pytest

from launcher.tracking.report import read_sweep
from support import runs
from support.faulty import ARGUMENTS, TWO_RANKS, assert_uninterrupted
from support.launches import launched
from support.slurm import running_slurm

pytestmark = pytest.mark.extended

SUBMIT = (*ARGUMENTS, "cluster=slurm", "hydra.sweep.dir=sweep")


@pytest.fixture
def slurm():
    with running_slurm() as slurm:
        yield slurm


def logs():
    return "".join(path.read_text() for path in sorted(Path("sweep").rglob("*_log.*")))


def test_a_preempted_job_of_a_sweep_requeues_and_ends_as_if_uninterrupted(slurm, cue):
    crawl = cue("crawl", job=1, seconds=3)
    with launched("-m", *SUBMIT, TWO_RANKS, "seed=0,1", **slurm.environment) as sweep:
        crawl.wait()
        runs.wait_until(lambda: len(slurm.jobs()) == 1, "the other job to finish")
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=4", "--wrap=true")
        runs.wait_until(lambda: "Stopped by SIGTERM" in logs(), "the preemption")
        crawl.cancel()
        sweep.expect(0)
    assert logs().count("resumed: after iteration") == 1
    for seed in (0, 1):
        assert runs.summary(f"sweep/{seed}")["world_size"] == 2
        assert_uninterrupted(f"sweep/{seed}", TWO_RANKS, f"seed={seed}")
    assert Path("sweep/report.html").exists()


def test_a_job_of_two_tasks_requeues_at_its_time_limit(slurm, cue):
    crawl = cue("crawl", seconds=4)
    # A task for each rank, as on several nodes.
    with launched(*SUBMIT, "hydra.launcher.tasks_per_node=2", **slurm.environment) as submitter:
        crawl.wait()
        (job,) = slurm.jobs()
        # Slurm warns two minutes ahead, and looks at the clock twice a minute.
        slurm("scontrol", "update", f"jobid={job}", "TimeLimit=2")
        runs.wait_until(lambda: "Stopped by SIGUSR2" in logs(), "Slurm's warning")
        slurm("scontrol", "update", f"jobid={job}", "TimeLimit=60")
        crawl.cancel()
        submitter.expect(0)
    assert "resumed: after iteration" in logs()
    assert_uninterrupted("sweep/0", TWO_RANKS)


@pytest.mark.parametrize("ending", ["Ctrl-C", "scancel"])
def test_a_cancelled_job_checkpoints_and_its_submitter_returns(slurm, cue, ending):
    crawl = cue("crawl", seconds=1)
    with launched(*SUBMIT, **slurm.environment) as submitter:
        crawl.wait()
        if ending == "Ctrl-C":
            os.killpg(submitter.pid, signal.SIGINT)
        else:
            slurm("scancel", *slurm.jobs())
        output = submitter.expect(130 if ending == "Ctrl-C" else 1)
    assert slurm.jobs() == []
    assert [job.status for job in read_sweep(Path("sweep"))] == ["stopped"]
    assert "To go on with the jobs that have not finished" in output


def test_ranks_join_under_a_users_own_srun(slurm):
    output = slurm("srun", "--ntasks=2", *runs.command(*ARGUMENTS))
    (folder,) = Path("outputs").glob("*/*")
    assert output.count("Finished.") == 1
    assert_uninterrupted(folder, TWO_RANKS)
