import json
import subprocess
import sys

import pytest

from launcher.tracking.dashboard import main

TARGET = ["--entity", "team", "--project", "tests"]


def run_dashboard(folder, *arguments):
    command = [sys.executable, "-m", "launcher.tracking.dashboard", *TARGET, *arguments]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )


@pytest.mark.filterwarnings("ignore:Pydantic V1 style")
def test_a_dry_run_lists_the_panels_and_contacts_no_server(server, capsys):
    assert main([*TARGET, "--dry-run"]) == 0
    assert "Quality\n  L1 distance from the target: eval/l1\n" in capsys.readouterr().out
    assert server.requests == 0


def test_the_saved_workspace_plots_against_trajectories(server, tmp_path):
    done = run_dashboard(tmp_path)
    assert done.returncode == 0, done.stderr
    assert "/team/tests" in done.stdout

    (view,) = server.views
    sections = json.loads(view["spec"])["section"]["panelBankConfig"]["sections"]
    names = {section["name"] for section in sections}
    assert names >= {"Quality", "Batch schedule", "Throughput", "Ranks", "Agents"}
    panels = [panel for section in sections for panel in section["panels"]]
    plots = [panel["config"] for panel in panels if panel["viewType"] == "Run History Line Plot"]
    assert {plot["xAxis"] for plot in plots} == {"trajectories"}


@pytest.mark.extended
def test_with_no_key_the_error_says_to_log_in(server, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    done = run_dashboard(tmp_path)
    assert done.returncode == 1
    assert "wandb login" in done.stderr
    assert "Traceback" not in done.stderr


def test_without_the_extra_the_error_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb_workspaces", None)
    assert main([*TARGET, "--dry-run"]) == 2
    assert "pip install wandb-workspaces" in capsys.readouterr().err
