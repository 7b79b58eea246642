"""sweeps/wandb.yaml, as `wandb agent` would run it. No server takes part."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import yaml
from wandb import wandb_agent

from support import runs
from support.launches import run
from support.offline_wandb import read_runs


def test_the_agents_command_runs_a_job_that_logs_the_sweeps_metric():
    sweep = yaml.safe_load((runs.ROOT / "sweeps" / "wandb.yaml").read_text())
    drawn = {"algorithm.lr": 3.5e-05, "schedule.batch_size": 32, "policy.hidden_dim": 64}
    assert drawn.keys() == sweep["parameters"].keys()
    order = {
        "run_id": "trial7",
        "program": sweep["program"],
        "args": {key: {"value": value} for key, value in drawn.items()},
    }
    agent = SimpleNamespace(
        _sweep_command=sweep["command"],
        _in_jupyter=False,
        _function=None,
        _forward_signals=False,
        _run_processes={},
    )
    with (
        mock.patch.dict(os.environ, WANDB_SWEEP_ID="sweep1"),
        mock.patch.object(wandb_agent, "AgentProcess") as process,
    ):
        wandb_agent.Agent._command_run(agent, order)
    line, environment = process.call_args.kwargs["command"], process.call_args.kwargs["env"]
    assert line[:4] == ["/usr/bin/env", "python", "-m", "launcher"]

    run(*line[4:], "schedule.n_trajectories=64", "log.report=false", **environment)
    (logged,) = read_runs(Path("outputs"))
    assert (logged.id, logged.sweep_id) == ("trial7", "sweep1")
    assert logged.config["algorithm"]["lr"] == 3.5e-05
    assert logged.config["policy"]["hidden_dim"] == 64
    assert logged.history[-1]["batch_size"] == 32
    assert sweep["metric"]["name"] in logged.history[-1]
