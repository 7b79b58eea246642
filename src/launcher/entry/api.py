"""The launcher from Python: run an experiment, and open what it left."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.types import RunMode

from launcher.config.saved import load_config
from launcher.config.schema import Config
from launcher.entry.command import Command, run_single
from launcher.errors import ConfigError, LauncherError
from launcher.files import SUMMARY
from launcher.launch.placement import is_leader
from launcher.storage import read_json
from launcher.tracking.console import speaking
from launcher.tracking.metrics_file import read_metrics

if TYPE_CHECKING:
    import polars as pl
    import torch

    from launcher.training.task import Task

Folder = str | os.PathLike[str]


def run(*overrides: str, config_dir: Folder | None = None, quiet: bool = False) -> dict[str, Any]:
    """Run one job as the command line would, and return its summary, with its `folder`.

    Raises `ConfigError` for bad input, and `LauncherError` if the job fails. A job that a signal
    stopped returns, with the status "stopped".
    """
    command = Command(overrides, Path(config_dir).expanduser().resolve() if config_dir else None)
    with speaking(is_leader() and not quiet):
        cfg = command.compose()
        if cfg.hydra.mode == RunMode.MULTIRUN:
            raise ConfigError(
                "launcher.run runs one job here. Submit sweeps from the command line."
            )
        ending = run_single(command, cfg)
    if ending.error:
        raise LauncherError(ending.error)
    return ending.summary


def load(folder: Folder) -> "Run":
    """Open a training run, finished or not. Nothing in its folder is changed."""
    return Run(Path(folder).expanduser().resolve())


class Run:
    """A training run. Its model is that of the last checkpoint, on the CPU."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config: Config = load_config(folder)

    @property
    def summary(self) -> dict[str, Any] | None:
        """None while the run is going."""
        return read_json(self.folder / SUMMARY)

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return read_metrics(self.folder)

    @property
    def model(self) -> "torch.nn.Module":
        """For a GFlowNet, torchgfn's own module, with its `pf`, `pb` and `logZ` or `logF`."""
        return self._task.model

    @property
    def env(self) -> Any:
        """The environment that the model was trained on."""
        return self._task.env

    def sample(self, n: int, temperature: float = 1.0, start: int = 0) -> "pl.DataFrame":
        """Return the rows from index `start` that `mode=sample` would write."""
        if n < 1 or temperature <= 0 or start < 0:
            raise ConfigError("sample: n and temperature must be above 0, and start at least 0.")
        with self._context():
            return self._task.draw(range(start, start + n), temperature, None)

    def evaluate(self) -> dict[str, float]:
        with self._context():
            return self._task.evaluate(None)

    @cached_property
    def _task(self) -> "Task":
        from launcher.distributed.ranks import Ranks
        from launcher.jobs.trained import trained_task

        with self._context():
            return trained_task(replace(self.config, run=self.folder), Ranks())[0]

    @contextmanager
    def _context(self) -> Iterator[None]:
        from launcher.jobs.assembly import job_context

        with job_context(self.config):
            yield
