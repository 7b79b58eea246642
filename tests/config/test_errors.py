"""Bad input gets status 2 and a message with the key and the remedy, and leaves nothing behind."""

import re
import subprocess
import sys

import pytest

from launcher.entry.cli import run_command_line

ONE_BUFFER = "replay=fifo replay.num_remote_buffers=1"
CASES = {
    "schedule.batch_sise=8": r"schedule.batch_sise: .*Did you mean schedule.batch_size\?",
    "+schedule.batch_sise=8": r"Did you mean schedule.batch_size\?",
    "shedule.batch_size=8": r"shedule.batch_size: .*Did you mean schedule.batch_size\?",
    "+shedule.batch_size=8": r"Did you mean schedule.batch_size\?",
    "batch_size=8": r"Did you mean schedule.batch_size\?",
    "sead=1": r"Did you mean seed\?",
    "+experimnt=hypergrid": r"experimnt: .*Did you mean .?experiment",
    "+zz=1": r"zz: there is no such key",
    "experiment=hypergrid": r"\+experiment=hypergrid",
    "+experiment=hypergird": r"experiment: .*'hypergird'. Did you mean hypergrid\?",
    "algorithm=sub_tb": r"algorithm: .*Did you mean subtb\?",
    "algoritm=tb": r"Did you mean algorithm\?",
    "env.r0=0.5": r"Did you mean env.R0\?",
    "env.table=x.csv": r"env.table: there is no such key of env=hypergrid.*env=sequence",
    "algorithm.lamda=0.5": r"no such key of algorithm=tb.*algorithm=subtb",
    "mode=trian": r"mode: 'trian' is not valid.*Did you mean train\?",
    "hardware.micro_batch_size=atuo": r"Did you mean auto\?",
    "seed=abc": r"seed: 'abc' is not valid. It must be a whole number",
    "seed=true": r"seed: True is not valid",
    "seed=1.5": r"seed: 1.5 is not valid",
    "seed=-1": r"seed: -1 is too small",
    "algorithm.lr=nan": r"algorithm.lr: .*finite number",
    "algorithm.epsilon=2": r"algorithm.epsilon: 2.0 is too large",
    "algorithm.temperature=0": r"algorithm.temperature: .*above 0",
    "env.height=1": r"env.height: 1 is too small",
    "schedule.batch_size=null": r"schedule.batch_size: null is not valid",
    "schedule.n_trajectories=1,000": r"is a sweep. Add -m.*1000 or 1K",
    "schedule.n_trajectories=null": r"both null",
    "schedule.steps=630": r"'630' is not a pair .*10:30",
    "hardware.memory_limit=2": r"hardware.memory_limit: .*with its unit",
    "schedule.batch_size=2 hardware.nproc_per_node=3": r"batch size 2, but there are 3 training",
    f"schedule.steps=[0:16,10K:2] hardware.nproc_per_node=4 {ONE_BUFFER}": (
        r"the stage '10K:2' has batch size 2, but there are 3 training ranks \(4 ranks, 1 of"
    ),
    f"hardware=cpu {ONE_BUFFER}": r"leaves none to train",
    "replay.num_remote_buffers=1": r"no buffer for these ranks",
    "hardware=cpu sync=average": r"at least 2 agents",
    "sync=average sync.num_agent_groups=1 hardware.nproc_per_node=2": r"at least 2 agents",
    "sync.num_agent_groups=2 hardware.nproc_per_node=2": r"sync=gradients trains one model",
    "hardware.nnodes=2": r"cluster=slurm, or torchrun",
    "mode=sample": r"run: mode=sample reads a run",
    "mode=sample run=nowhere": r"run: nowhere is not a folder",
    "resume=nowhere": r"resume: nowhere is not a folder",
    "seed": r"Cannot read the override `seed`",
    "seed=${nothing}": r"seed: .*nothing",
    "--config-dir nowhere": r"--config-dir: .*nowhere is not a folder",
    "env=sequence algorithm=modified_db": r"modified_db needs every state to be able to stop",
    "env=sequence env.table=nowhere.csv": r"nowhere.csv",
    "env.R0=0": r"env.R0: .*no logarithm",
    "hardware=mi300x hardware.device_name=no-such-card": r"hardware.device.*Use hardware=auto",
}


@pytest.mark.parametrize("arguments", CASES)
def test_bad_input(arguments, capfd, tmp_path):
    assert run_command_line(arguments.split()) == 2
    message = capfd.readouterr().err
    assert re.search(CASES[arguments], message, re.DOTALL), message
    assert "Traceback" not in message
    assert list(tmp_path.iterdir()) == []


def test_help_plans_and_schema_errors_load_no_torch():
    script = """
import sys
from launcher.entry.cli import run_command_line as run
statuses = [
    run(["--help"]),
    run(["mode=plan", "hardware=h100", "schedule.n_trajectories=1T"]),
    run(["seed=x"]),
    run(["schedule.batch_size=2", "hardware.nproc_per_node=3"]),
]
print(statuses, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "[0, 0, 2, 2] False"
    for expected in ("algorithm: db, fm", "mode=sample run=DIR", "+experiment=hypergrid"):
        assert expected in result.stdout


def test_a_missing_extra_is_named():
    script = """
import sys
sys.modules["hydra_plugins"] = None  # as if no plug-in were installed
from launcher.entry.cli import run_command_line
sys.exit(run_command_line(["cluster=slurm"]))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install hydra-submitit-launcher" in result.stderr
