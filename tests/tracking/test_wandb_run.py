import json
import logging
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from PIL import Image

from launcher.tracking import wandb_run
from launcher.tracking.wandb_run import WandbRun
from support.offline_wandb import read_runs

IDENTITY = {
    "run_id": "abc123",
    "name": "seed=0",
    "group": "sweep",
    "job_type": "train",
    "config": {"algorithm": {"lr": 0.001}, "seed": 0},
    "mode": "auto",
    "project": "tests",
    "entity": None,
    "tags": [],
}

# A job that logs a row, waits for a line of input, logs another and closes.
JOB = f"""
import pathlib, signal, sys
from launcher.tracking.wandb_run import WandbRun

for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda number, _: print(number, flush=True))
run = WandbRun(folder=pathlib.Path(sys.argv[1]), **{IDENTITY!r})
run.log({{"iteration": 1, "trajectories": 16}})
input()
run.log({{"iteration": 2, "trajectories": 32}})
run.close("stopped")
assert "wandb" not in sys.modules
"""


def start(folder, **changes):
    return WandbRun(folder=folder, **{**IDENTITY, **changes})


def log_iterations(run, first, last):
    for n in range(first, last + 1):
        run.log({"iteration": n, "trajectories": 16 * n, "train/loss": 1 / n})


def iterations(history):
    return [row["iteration"] for row in history]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def own_worker():
    (worker,) = (
        child
        for child in psutil.Process().children()
        if alive(child) and "launcher.tracking.wandb_worker" in child.cmdline()
    )
    return worker


def sync_command(caplog):
    return shlex.split(caplog.messages[-1].partition(": ")[2])


def sync_as_told(caplog, folder):
    environment = {**os.environ, "WANDB_CACHE_DIR": str(folder)}
    command = [sys.executable, "-m", *sync_command(caplog)]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=120)


@pytest.fixture(autouse=True)
def hear_information(caplog):
    caplog.set_level(logging.INFO, "launcher")


@pytest.fixture
def waiting_job(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", JOB, tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            wait_until(lambda: any(run.history for run in read_runs(tmp_path)))
            yield job
        finally:
            job.kill()


def test_with_no_key_the_run_is_offline_and_says_how_to_sync(tmp_path, caplog):
    folder = tmp_path / "my runs"
    run = start(folder)
    log_iterations(run, 1, 1200)
    run.close("finished")

    (saved,) = read_runs(folder / "wandb")
    assert (saved.id, saved.name, saved.group) == ("abc123", "seed=0", "sweep")
    assert saved.config == {"algorithm": {"lr": 0.001}, "seed": 0}
    assert iterations(saved.history) == list(range(1, 1201))
    assert saved.history[3]["train/loss"] == 0.25
    assert saved.x_axes == {"*": "trajectories"}
    assert sync_command(caplog) == ["wandb", "sync", str(saved.path.parent)]
    assert not warnings(caplog)


@pytest.mark.parametrize(("status", "code"), [("finished", 0), ("stopped", 255), ("failed", 1)])
def test_the_exit_code_tells_how_the_job_ended(tmp_path, status, code):
    run = start(tmp_path)
    run.close(status)
    run.close("finished")
    log_iterations(run, 1, 1)
    assert [(saved.exit_code, saved.history) for saved in read_runs(tmp_path)] == [(code, [])]


def test_online_with_no_key_warns_once_and_records_offline(tmp_path, caplog):
    run = start(tmp_path, mode="online")
    log_iterations(run, 1, 2)
    run.close("finished")
    (warning,) = warnings(caplog)
    assert "wandb login" in warning
    assert iterations(read_runs(tmp_path)[0].history) == [1, 2]


def test_names_that_wandb_would_refuse_are_made_safe(tmp_path, caplog):
    tags = ["x" * 70 + "a", "x" * 70 + "b", " ", "short"]
    name = "table=caf\udce9.csv " + "n" * 300
    start(tmp_path, run_id="a/b:c'd", project="my/project", name=name, tags=tags).close("finished")
    (saved,) = read_runs(tmp_path)
    assert (saved.id, saved.project) == ("a-b-c-d", "my-project")
    assert saved.name.startswith("table=caf?.csv nnn")
    assert sorted(map(len, set(saved.tags))) == [5, 64, 64]
    assert not warnings(caplog)


@pytest.mark.parametrize(
    "distribution",
    [
        {"kind": "grid", "target": [[0.5, 0.5]], "learned": [[0.9, 0.1]]},
        {"kind": "ranked", "target": [0.7, 0.3], "learned": [1.0, 0.0]},
    ],
)
def test_a_snapshot_becomes_pictures_and_a_table(tmp_path, distribution):
    run = start(tmp_path)
    best = [{"object": "0101", "reward": 2.5}]
    run.log_snapshot({"distribution": distribution, "rewards": [1.0, 2.5], "best": best})
    run.close("finished")

    (saved,) = read_runs(tmp_path)
    files = {name: saved.path.parent / "files" / each["path"] for name, each in saved.media.items()}
    assert json.loads(files.pop("samples/best").read_text())["data"] == [["0101", 2.5]]
    assert set(files) == {"samples/distribution", "samples/rewards"}
    for path in files.values():
        with Image.open(path) as picture:
            assert picture.getextrema()[0][0] < 100, "the picture is blank"


def test_a_bad_snapshot_or_checkpoint_costs_no_row(tmp_path, caplog):
    run = start(tmp_path)
    run.log_snapshot({"distribution": {"kind": "grid"}})
    run.log_checkpoint(tmp_path / "missing.pt")
    log_iterations(run, 1, 2)
    run.close("finished")
    assert iterations(read_runs(tmp_path)[0].history) == [1, 2]
    assert len(warnings(caplog)) == 2


@pytest.mark.extended
def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path, caplog):
    (tmp_path / "wandb").write_text("a file in the way")
    run = start(tmp_path)
    log_iterations(run, 1, 2)
    run.close("finished")
    (warning,) = warnings(caplog)
    assert "stopped recording" in warning


def test_a_checkpoint_is_kept_although_it_is_pruned_at_once(tmp_path):
    run = start(tmp_path)
    checkpoint = tmp_path / "10.pt"
    checkpoint.write_bytes(b"weights")
    run.log_checkpoint(checkpoint)
    checkpoint.unlink()
    run.close("finished")
    (artifact,) = read_runs(tmp_path)[0].artifacts
    assert artifact["10.pt"].read_bytes() == b"weights"
    assert artifact["10.pt"].is_relative_to(tmp_path / "wandb")


def test_each_job_of_a_sweep_is_its_own_run_and_leaves_nothing_open(tmp_path, monkeypatch):
    # New circumstances get a new worker, which is far from the end of its service.
    monkeypatch.setenv("WANDB_NOTES", "a sweep")

    def run_job(number):
        run = start(tmp_path / f"{number:02}", run_id=f"job{number}")
        log_iterations(run, number + 1, number + 1)
        run.close("finished")
        worker = own_worker()
        return worker.pid, threading.active_count(), psutil.Process().num_fds(), worker.num_fds()

    first, *_, last = (run_job(number) for number in range(12))
    assert last[0] == first[0], "the jobs share one worker"
    assert all(later <= earlier for later, earlier in zip(last[1:], first[1:], strict=True))
    assert [(saved.id, iterations(saved.history)) for saved in read_runs(tmp_path)] == [
        (f"job{number}", [number + 1]) for number in range(12)
    ]


@pytest.mark.extended
def test_a_backlog_is_cut_when_time_runs_out_and_the_last_row_stays(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(wandb_run, "BATCH_SECONDS", 60)
    monkeypatch.setattr(wandb_run, "FINISH_SECONDS", 10)
    run = start(tmp_path)
    log_iterations(run, 1, 800)
    run.close("failed")
    (saved,) = read_runs(tmp_path)
    assert (saved.history[-1]["iteration"], saved.exit_code) == (800, 1)
    assert f"lacks {800 - len(saved.history)} rows" in warnings(caplog)[0]


@pytest.mark.extended
def test_the_run_goes_on_when_its_worker_is_killed(tmp_path, caplog):
    run = start(tmp_path)
    log_iterations(run, 1, 2)
    wait_until(lambda: any(len(saved.history) == 2 for saved in read_runs(tmp_path)))
    own_worker().kill()
    log_iterations(run, 3, 4)
    run.close("finished")
    assert [iterations(saved.history) for saved in read_runs(tmp_path)] == [[1, 2], [3, 4]]
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize(("mode", "variable"), [("disabled", "online"), ("auto", "disabled")])
def test_disabled_starts_and_writes_nothing(tmp_path, monkeypatch, mode, variable):
    monkeypatch.setenv("WANDB_MODE", variable)
    threads = set(threading.enumerate())
    run = start(tmp_path, mode=mode)
    assert set(threading.enumerate()) <= threads
    log_iterations(run, 1, 2)
    run.log_checkpoint(Path(__file__))
    run.close("finished")
    assert not list(tmp_path.iterdir())


def test_wandb_mode_offline_keeps_a_user_with_a_key_offline(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    start(tmp_path).close("finished")
    assert (len(read_runs(tmp_path)), server.requests) == (1, 0)


def test_online_rows_reach_the_server_once_each_across_a_resume(tmp_path, server, caplog):
    for first, last, status in [(1, 4, "stopped"), (4, 6, "finished")]:
        run = start(tmp_path)
        log_iterations(run, first, last)
        run.close(status)
    assert iterations(server.history) == [1, 2, 3, 4, 5, 6]
    assert server.exit_codes == [255, 0]
    assert {upsert["name"] for upsert in server.upserts} == {"abc123"}
    assert not warnings(caplog)
    assert "wandb sync" not in caplog.text


def test_under_an_agent_the_run_joins_its_sweep(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep7")
    monkeypatch.setenv("WANDB_RUN_ID", "chosen")
    monkeypatch.setenv("WANDB_PROJECT", "theirs")
    start(tmp_path).close("finished")
    opening = server.upserts[0]
    assert (opening["name"], opening["sweep"], opening["project"]) == ("chosen", "sweep7", "theirs")


def test_an_outage_at_the_start_loses_no_row_and_the_parts_sync_later(tmp_path, server, caplog):
    server.down = True
    for first, last in [(1, 3), (4, 5)]:
        caplog.clear()
        run = start(tmp_path)
        log_iterations(run, first, last)
        run.close("stopped")
        (warning,) = warnings(caplog)
        assert "503" in warning

    server.down = False
    sync_as_told(caplog, tmp_path)
    assert iterations(server.history) == [1, 2, 3, 4, 5]
    assert [row["_step"] for row in server.history] == [16, 32, 48, 64, 80]


@pytest.mark.extended
def test_an_outage_mid_run_warns_once_and_loses_no_row(tmp_path, server, caplog):
    run = start(tmp_path)
    log_iterations(run, 1, 2)
    wait_until(lambda: len(server.history) == 2)
    server.down = True
    log_iterations(run, 3, 4)
    wait_until(lambda: warnings(caplog))
    log_iterations(run, 5, 6)
    run.close("failed")

    (saved,) = read_runs(tmp_path)
    assert (iterations(saved.history), saved.exit_code) == ([1, 2, 3, 4, 5, 6], 1)
    (warning,) = warnings(caplog)
    assert "503" in warning

    server.down = False
    sync_as_told(caplog, tmp_path)
    # wandb sends the whole run again, the rows from before the outage under the same steps.
    by_step = {row["_step"]: row for row in server.history}
    assert iterations(by_step.values()) == [1, 2, 3, 4, 5, 6]


@pytest.mark.extended
def test_a_server_that_never_answers_is_given_up_on(tmp_path, server, caplog):
    server.hung = True
    run = start(tmp_path)
    log_iterations(run, 1, 2)
    run.close("failed")
    saved = read_runs(tmp_path)[-1]
    assert (iterations(saved.history), saved.exit_code) == ([1, 2], 1)
    assert len(warnings(caplog)) == 1


def test_signals_to_the_group_reach_the_job_and_spare_wandb(tmp_path, waiting_job):
    helpers = psutil.Process(waiting_job.pid).children(recursive=True)
    assert not [port for helper in helpers for port in helper.net_connections("inet")]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        os.killpg(waiting_job.pid, number)
        assert int(waiting_job.stdout.readline()) == number
    waiting_job.communicate("\n", timeout=60)

    assert waiting_job.returncode == 0
    (saved,) = read_runs(tmp_path)
    assert (iterations(saved.history), saved.exit_code) == ([1, 2], 255)
    wait_until(lambda: not any(map(alive, helpers)))


def test_wandb_does_not_outlive_a_killed_job(tmp_path, waiting_job):
    helpers = psutil.Process(waiting_job.pid).children(recursive=True)
    assert len(helpers) >= 2
    scratch = Path(helpers[0].environ()["TMPDIR"])
    waiting_job.kill()
    wait_until(lambda: not any(map(alive, helpers)))
    assert iterations(read_runs(tmp_path)[0].history) == [1]
    assert not scratch.exists()


@pytest.mark.extended
def test_a_forkserver_child_records_its_run(tmp_path):
    code = (
        "from launcher.tracking.wandb_run import WandbRun\n"
        "WandbRun(folder=folder, **identity).close('finished')"
    )
    names = {"folder": tmp_path, "identity": {**IDENTITY, "mode": "offline"}}
    context = multiprocessing.get_context("forkserver")
    child = context.Process(target=exec, args=(code, names), daemon=True)
    child.start()
    child.join(60)
    assert [saved.exit_code for saved in read_runs(tmp_path)] == [0]
