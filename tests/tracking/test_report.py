import csv
import html
import re
import subprocess
import sys

import pytest

from launcher.errors import ConfigError
from launcher.tracking.report import read_sweep, write_report
from support.report_folders import write_run, write_sweep


def text_of(folder):
    page = re.sub(r"<(style|script)>.*?</\1>", "", write_report(folder).read_text(), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def charts_of(folder):
    return re.findall(r'<svg [^>]*aria-label="([^"]*)"', write_report(folder).read_text())


def sweep_of(folder, results, metric="eval/l1", **options):
    """Write a finished job for each of `results`, which maps overrides to the last value."""
    write_sweep(folder, [overrides.split() for overrides in results], **options)
    for number, (overrides, result) in enumerate(results.items()):
        write_run(
            folder / str(number), [{metric: 9}, {metric: result}], overrides=overrides.split()
        )
    return folder


@pytest.mark.parametrize("name", ["", "missing"])
def test_a_folder_that_is_neither_run_nor_sweep_is_refused(tmp_path, name):
    with pytest.raises(ConfigError, match="nothing to report"):
        write_report(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_run_plots_whatever_it_logged(tmp_path):
    row = {"eval/return": 9, "mine": 1, "agents/0/loss": 1, "agents/1/loss": 2, "batch_size": 16}
    write_run(tmp_path, [row, {**row, "train/kl": 0.1, "train/loss": None}])
    assert charts_of(tmp_path) == ["eval/return", "train/kl", "batch_size", "agents/*/loss", "mine"]


def test_time_is_weighted_by_the_iterations_that_each_row_covers(tmp_path):
    rows = [
        {"iteration": 1, "time/sampling": 6.0, "time/backward": 1.0},
        {"iteration": 10, "time/sampling": 1.0, "time/backward": 4 / 9},
    ]
    assert "sampling 75% 15 s backward 25% 5 s" in text_of(write_run(tmp_path, rows))


def test_a_running_job_is_reported_up_to_its_torn_line(tmp_path):
    write_run(tmp_path, [{"train/loss": 0.5}], status="running", overrides=["seed=3"])
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"iteration": 2, "train/lo')
    text = text_of(tmp_path)
    assert "running" in text
    assert "train/loss 0.5" in text
    assert "gfn-launcher seed=3" in text


def test_a_job_that_failed_before_its_first_row_shows_its_error(tmp_path):
    write_run(tmp_path, status="failed", error="Rank 1 ran out of memory.")
    (tmp_path / "metrics.jsonl").unlink()
    (tmp_path / "config.yaml").unlink()
    assert "failed Rank 1 ran out of memory." in text_of(tmp_path)


def test_a_report_imports_nothing_heavy(tmp_path):
    code = (
        "import pathlib, sys; from launcher.tracking.report import write_report;"
        "write_report(pathlib.Path(sys.argv[1]));"
        "assert not {'torch', 'numpy', 'wandb', 'matplotlib', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write_run(tmp_path, [{"a": 1}])], check=True)


def test_a_sweep_lists_jobs_in_every_state(tmp_path):
    write_sweep(tmp_path, [[f"seed={n}"] for n in range(6)])
    for number, status in enumerate(["finished", "stopped", "running", "failed", "finished"]):
        error = "The loss is nan." if status == "failed" else None
        write_run(tmp_path / str(number), [{"eval/l1": number}], status=status, error=error)
    (tmp_path / "4" / "summary.json").write_text("{")

    jobs = read_sweep(tmp_path)
    assert [(job.number, job.overrides, job.status, job.result) for job in jobs] == [
        (0, ["seed=0"], "finished", 0),
        (1, ["seed=1"], "stopped", 1),
        (2, ["seed=2"], "running", 2),
        (3, ["seed=3"], "failed", None),
        (4, ["seed=4"], "unreadable", None),
        (5, ["seed=5"], "pending", None),
    ]
    assert "Job 3 seed=3 The loss is nan. Job 4 seed=4 Cannot read" in text_of(tmp_path)


def test_a_search_lists_the_jobs_that_it_finds(tmp_path):
    write_sweep(tmp_path, [])
    assert "No job has started" in text_of(tmp_path)
    for name in ("10", "2", "extra"):
        write_run(tmp_path / name, [{"train/loss": 1}], overrides=[f"name={name}"])
    assert [(job.number, job.overrides) for job in read_sweep(tmp_path)] == [
        (2, ["name=2"]),
        (10, ["name=10"]),
        (11, ["name=extra"]),
    ]


def test_the_best_configuration_is_best_on_average_and_not_by_one_seed(tmp_path):
    results = {"lr=1 seed=0": 0.1, "lr=1 seed=1": 7, "lr=2 seed=0": 1, "seed=1 lr=2": 3}
    # The mean of 1 and 3 is 2, and their standard deviation is the square root of 2.
    assert "lowest eval/l1 lr=2 2 ± 1.414 over 2 jobs" in text_of(sweep_of(tmp_path, results))


def test_an_unfinished_job_cannot_be_the_best(tmp_path):
    sweep_of(tmp_path, {"lr=1": 0.1, "lr=2": 0.5})
    (tmp_path / "0" / "summary.json").unlink()
    assert "lowest eval/l1 lr=2 0.5 from one job" in text_of(tmp_path)


@pytest.mark.parametrize(
    ("logged", "options", "best"),
    [
        ("eval/return", {}, "highest eval/return lr=2"),
        ("train/loss", {}, "lowest train/loss lr=1"),
        ("train/loss", {"goal": "maximize"}, "highest train/loss lr=2"),
        ("train/modes_found", {"metric": "train/modes_found"}, "highest train/modes_found lr=2"),
        ("train/loss", {"metric": "eval/typo"}, "No job has finished with a value of eval/typo"),
    ],
)
def test_the_metric_and_its_direction(tmp_path, logged, options, best):
    sweep_of(tmp_path, {"lr=1": 1, "lr=2": 2}, logged)
    write_sweep(tmp_path, [["lr=1"], ["lr=2"]], **options)
    assert best in text_of(tmp_path)


def test_the_csv_keeps_numbers_as_numbers_and_text_as_text(tmp_path):
    write_report(sweep_of(tmp_path, {"+x=0101 lr=1e-3": 0.25, "+x==1+1 lr=-2": 0.5}))
    with (tmp_path / "sweep.csv").open(newline="") as file:
        rows = [(row["job"], row["x"], row["lr"], row["eval/l1"]) for row in csv.DictReader(file)]
    assert rows == [("0", "'0101", "0.001", "0.25"), ("1", "'=1+1", "-2", "0.5")]


def test_a_sweep_of_200_jobs_shows_them_all(tmp_path):
    sweep_of(tmp_path, {f"lr={n // 2} seed={n % 2}": n for n in range(200)})
    assert write_report(tmp_path).read_text().count(">finished</span>") == 200
