"""A run goes on where it stopped, on any layout, and a folder never takes another job."""

import math
import os
import shutil
import signal
from pathlib import Path

import pytest

import launcher
from launcher import ConfigError, LauncherError
from support import faulty, runs
from support.faulty import ARGUMENTS, FP64, TWO_RANKS, assert_uninterrupted
from support.launches import launched, run
from support.offline_wandb import read_runs

ENGINES = ["engine=torchgfn", "engine=fast"]


def killed(cue, *overrides):
    """Leave a run that SIGKILL met in iteration 23: in the second stage, 2 past a checkpoint."""
    stuck = cue("sleep", iteration=23, rank=0, once=True)
    with launched(*ARGUMENTS, "hydra.run.dir=run", *overrides) as job:
        stuck.wait()
        os.killpg(job.pid, signal.SIGKILL)
        job.expect(-signal.SIGKILL)
    assert runs.checkpoint("run")["progress"]["iteration"] == 20
    assert runs.rows("run")[-1]["iteration"] == 22


def failed(cue, *overrides, iteration=23):
    cue("raise", iteration=iteration, once=True)
    with pytest.raises(LauncherError, match="the oracle is down"):
        faulty.train("run", *overrides)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("engine", ENGINES)
def test_two_ranks_killed_and_resumed_on_three_log_the_losses_of_one(cue, capfd, engine):
    killed(cue, engine, FP64, TWO_RANKS)
    launcher.run("resume=run", "hardware.nproc_per_node=3", "hardware.micro_batch_size=2")
    assert "resumed: after iteration 20" in capfd.readouterr().out
    assert runs.column("run", "ranks/world_size") == [2] * 20 + [3] * 20
    assert_uninterrupted("run", engine, FP64)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_same_command_ends_with_the_same_bits(cue, engine):
    killed(cue, engine, TWO_RANKS)
    assert "resumed: after iteration 20" in run(*ARGUMENTS, "hydra.run.dir=run", engine, TWO_RANKS)
    assert_uninterrupted("run", engine, TWO_RANKS)


def test_a_run_resumes_on_the_other_engine(cue):
    failed(cue, FP64, "engine=torchgfn")
    launcher.run("resume=run", "engine=fast")
    assert_uninterrupted("run", FP64)


def test_a_run_with_no_checkpoint_starts_again(cue):
    failed(cue, iteration=3)
    faulty.train("run")
    assert_uninterrupted("run")


def test_a_run_resumes_after_a_move_and_from_elsewhere(cue, tmp_path, monkeypatch):
    failed(cue)
    (tmp_path / "elsewhere").mkdir()
    shutil.move("run", "März run (2)")
    monkeypatch.chdir("elsewhere")
    launcher.run("resume=../März run (2)")
    assert_uninterrupted(tmp_path / "März run (2)")
    assert not (tmp_path / "run").exists()
    assert list(Path().iterdir()) == []


def test_a_torn_last_line_is_dropped(cue):
    failed(cue)
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"iteration": 23, "traj')
    launcher.run("resume=run")
    assert_uninterrupted("run")


def test_the_modes_found_survive_a_change_of_layout():
    grid = (*runs.TINY, FP64, "env.height=8", "schedule.lr_decay=constant", "eval.every=1")
    runs.train("whole", *grid, "schedule.n_trajectories=320")
    runs.train("parts", *grid, "schedule.n_trajectories=304", TWO_RANKS)
    launcher.run("resume=parts", "schedule.n_trajectories=320", "hardware.nproc_per_node=1")
    (name,) = (name for name in runs.rows("whole")[-1] if "modes_found" in name)
    assert runs.column("parts", name) == runs.column("whole", name)
    assert runs.column("parts", name)[-2] > 0


def test_wandb_continues_the_same_run(cue):
    failed(cue, "wandb.mode=offline", iteration=21)
    launcher.run("resume=run")
    first, second = read_runs(Path("run"))
    assert first.id == second.id == runs.checkpoint("run")["wandb_id"]
    assert [row["iteration"] for row in first.history + second.history] == list(range(1, 41))


def test_a_finished_run_is_left_alone(capsys):
    faulty.train("run")
    before = contents("run")
    assert faulty.train("run")["status"] == launcher.run("resume=run")["status"] == "finished"
    assert "has already finished" in capsys.readouterr().out
    assert contents("run") == before


def test_a_run_killed_after_its_last_checkpoint_only_concludes():
    faulty.train("run")
    Path("run/summary.json").unlink()
    assert faulty.train("run")["trajectories"] == 470
    assert_uninterrupted("run")


def test_a_larger_budget_extends_a_run_on_the_longer_decay():
    runs.train("run", *runs.TINY, "schedule.n_trajectories=80", "algorithm.lr=0.01")
    assert launcher.run("resume=run", "schedule.n_trajectories=160")["iterations"] == 10
    fractions = [i / 5 for i in range(5)] + [i / 10 for i in range(5, 10)]
    expected = [0.01 * (1 + math.cos(math.pi * fraction)) / 2 for fraction in fractions]
    assert runs.column("run", "train/lr") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("override", "difference"),
    [
        ("env.height=6", "env.height was 5, and is now 6"),
        ("policy.hidden_dim=8", "policy.hidden_dim was 16, and is now 8"),
        ("algorithm=db", "algorithm.name was tb, and is now db"),
        ("env=sequence", "env.name was hypergrid, and is now sequence"),
        ("seed=1", "seed was 0, and is now 1"),
    ],
)
def test_resume_refuses_another_experiment(override, difference):
    runs.train("run", *runs.TINY, "schedule=debug")
    before = contents("run")
    with pytest.raises(ConfigError, match=difference):
        launcher.run("resume=run", override)
    assert contents("run") == before


def test_resume_refuses_another_number_of_agents():
    runs.train("run", *runs.TINY, "schedule=debug", TWO_RANKS, "sync=average")
    with pytest.raises(ConfigError, match="num_agent_groups has changed: it was 2, and is now 3"):
        launcher.run("resume=run", "hardware.nproc_per_node=3")


def test_a_table_may_move_but_not_change(tmp_path, monkeypatch):
    table = "sequence,score\nAA,1\nAC,2\nCA,3\nCC,4\n"
    Path("scores.csv").write_text(table)
    runs.train("run", "env=sequence", "env.table=scores.csv", "schedule=debug")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    assert launcher.run("resume=../run", "schedule.n_trajectories=96")["iterations"] == 6

    Path("../scores.csv").write_text(table.replace("AC,2", "AC,3.5"))
    with pytest.raises(ConfigError, match=r"env\.table has changed"):
        launcher.run("resume=../run", "schedule.n_trajectories=112")
    Path("moved.csv").write_text(table)
    moved = launcher.run("resume=../run", "schedule.n_trajectories=112", "env.table=moved.csv")
    assert moved["iterations"] == 7


def test_a_different_job_never_overwrites_a_folder():
    faulty.train("run")
    before = contents("run")
    output = run(*ARGUMENTS, "hydra.run.dir=run", "algorithm.lr=0.5", status=2)
    assert "algorithm.lr was 0.001, and is now 0.5" in output
    assert contents("run") == before


@pytest.mark.parametrize("lost", ["config.yaml", "job.json"])
def test_a_folder_that_has_lost_its_identity_is_not_overwritten(lost):
    faulty.train("run")
    Path("run", lost).unlink()
    before = contents("run")
    with pytest.raises(ConfigError, match="not a whole job"):
        faulty.train("run", "seed=1")
    assert contents("run") == before


def test_two_live_jobs_cannot_share_a_folder(cue):
    crawl = cue("crawl", seconds=3)
    with launched(*ARGUMENTS, "hydra.run.dir=run") as first:
        crawl.wait()
        with pytest.raises(ConfigError, match=f"in use by process {first.pid}"):
            faulty.train("run")
        crawl.cancel()
        first.expect(0)
    assert_uninterrupted("run")


def test_resume_names_what_is_wrong_with_its_folder():
    with pytest.raises(ConfigError, match=r"resume: .*missing is not a folder"):
        launcher.run("resume=missing")
