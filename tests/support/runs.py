"""Real jobs for tests: in this process, which is quick, or as a command of their own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import torch

import launcher

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = ROOT / "tests" / "plugins"
SIX6 = Path(os.environ.get("SIX6_TABLE", ROOT.parent / "shared/data/SIX6_REF_R1_8mers.txt"))
needs_six6 = pytest.mark.skipif(not SIX6.exists(), reason="set SIX6_TABLE to the SIX6 table's path")

QUIET = ("wandb.mode=disabled", "log.report=false", "hardware.device=cpu", "hardware.threads=1")
# A small network on a small grid, with every iteration logged.
TINY = ("env.height=5", "policy.hidden_dim=16", "log.every=1", "eval.n_samples=50")


def train(folder, *overrides, config_dir=None):
    """Run a job in this process, with no wandb or report. Ranks come from a shared fork server."""
    overrides = (*QUIET, f"hydra.run.dir={folder}", *overrides)
    return launcher.run(*overrides, config_dir=config_dir)


def rows(folder):
    return [json.loads(line) for line in (Path(folder) / "metrics.jsonl").read_text().splitlines()]


def column(folder, name):
    return [row[name] for row in rows(folder) if name in row]


def summary(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


def checkpoint(folder):
    """Open a run's last checkpoint as a user would."""
    return torch.load(max((Path(folder) / "checkpoints").glob("*.pt")), weights_only=True)


def weights(folder, agent=0):
    """Return an agent's final weights as one vector."""
    model = checkpoint(folder)["agents"][agent]["model"]
    return torch.cat([model[name].flatten() for name in sorted(model)])


def command(*arguments, torchrun=()):
    """Return the launcher's command line. With torchrun's own flags, it runs under torchrun."""
    starter = ["-m", "torch.distributed.run", *torchrun] if torchrun else []
    return [sys.executable, *starter, "-m", "launcher", *map(str, arguments)]


def cli(*arguments, torchrun=(), timeout=300, **options):
    """Run the command to its end, and return the `CompletedProcess`."""
    line = command(*arguments, torchrun=torchrun)
    return subprocess.run(line, capture_output=True, text=True, timeout=timeout, **options)


@contextmanager
def started(line, log, **options):
    """Start a command in a process group of its own, with its output in `log`."""
    with Path(log).open("ab") as file:
        process = subprocess.Popen(
            line,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
