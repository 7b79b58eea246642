"""wandb, the dashboard and the reports, fed by the launcher itself."""

import csv
import re

import pytest

import launcher
from launcher.tracking.dashboard import SECTIONS
from support import runs
from support.browser import evaluate
from support.offline_wandb import read_runs

SHORT = (*runs.TINY, "schedule.n_trajectories=64")

# For each section of the dashboard, the overrides of a run that fills it.
FILLED_BY = {
    "Quality": SHORT,
    "Samples": SHORT,
    "PPO": ("+experiment=cartpole", "schedule=debug"),
    "Batch schedule": SHORT,
    "Throughput": SHORT,
    "Ranks": (*SHORT, "replay=fifo"),
    "Agents": (*SHORT, "hardware.nproc_per_node=2", "sync=selective", "sync.every=2"),
}


@pytest.mark.parametrize("section", SECTIONS)
def test_every_panel_names_a_metric_that_runs_log(tmp_path, section):
    runs.train(tmp_path, *FILLED_BY[section], "wandb.mode=offline")
    (run,) = read_runs(tmp_path)
    logged = set(run.media).union(*run.history)
    for panel in SECTIONS[section]:
        for metric in panel.metrics:
            pattern = metric if panel.kind == "pattern" else re.escape(metric)
            assert any(re.fullmatch(pattern, name) for name in logged), metric


def test_a_run_survives_a_server_that_answers_503(tmp_path, server):
    server.down = True
    runs.train(tmp_path, *SHORT, "wandb.mode=online")
    assert server.requests > 0
    assert runs.summary(tmp_path)["status"] == "finished"
    (run,) = read_runs(tmp_path)
    assert [row["train/loss"] for row in run.history] == runs.column(tmp_path, "train/loss")
    assert (len(run.history), run.exit_code) == (4, 0)


def test_the_curves_continue_on_resume(tmp_path, server):
    runs.train(tmp_path, *SHORT, "wandb.mode=online")
    launcher.run(f"resume={tmp_path}", "schedule.n_trajectories=112")
    assert len({upsert["name"] for upsert in server.upserts}) == 1
    rows = [row for row in server.history if "iteration" in row]
    assert [row["trajectories"] for row in rows] == [16, 32, 48, 64, 80, 96, 112]
    assert [row["train/loss"] for row in rows] == runs.column(tmp_path, "train/loss")


def test_a_real_run_has_a_full_report(tmp_path):
    runs.train(tmp_path, *SHORT, "seed=7", "log.report=true")
    page = evaluate(
        tmp_path / "report.html",
        """return {
          status: texts("#status")[0],
          sections: texts("h2"),
          charts: texts(".chart b"),
          cells: all(".heatmap img").map((image) => image.naturalWidth),
          command: texts("#command pre")[0],
        };""",
    )
    assert (page["status"], page["cells"]) == ("finished", [5, 5, 5])
    assert {"Learned against target", "Where the time went"} <= set(page["sections"])
    assert {"Rewards sampled", "eval/l1", "train/loss", "batch_size"} <= set(page["charts"])
    assert "seed=7" in page["command"]


@pytest.mark.extended
def test_a_real_sweep_has_a_table_and_one_wandb_group(tmp_path):
    folder = tmp_path / "sweep"
    done = runs.cli("-m", *SHORT, "seed=0,1", "wandb.mode=offline", f"hydra.sweep.dir={folder}")
    assert done.returncode == 0, done.stderr

    with (folder / "sweep.csv").open(newline="") as file:
        table = [(row["seed"], float(row["eval/l1"])) for row in csv.DictReader(file)]
    assert table == [(job, runs.column(folder / job, "eval/l1")[-1]) for job in "01"]
    first, second = read_runs(folder)
    assert first.id != second.id
    assert first.group == second.group is not None
    assert "seed=1" in second.name
