"""Rank 0's outputs during a job: the console, metrics.jsonl, wandb and checkpoints."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from launcher.config.build import to_plain
from launcher.control import Control
from launcher.files import RECORD, SNAPSHOT
from launcher.jobs.job import Job
from launcher.storage import read_json, write_json
from launcher.tracking.console import ProgressDisplay
from launcher.tracking.metrics_file import MetricsFile
from launcher.tracking.wandb_run import WandbRun
from launcher.training.checkpoints import save_checkpoint


class Outputs:
    def __init__(self, job: Job, iteration: int, display: ProgressDisplay) -> None:
        config, record = job.config, read_json(job.folder / RECORD)
        assert record is not None
        self._job, self._display = job, display
        self._wandb_id = record["wandb_id"]
        self._metrics = MetricsFile(job.folder, iteration)
        self._wandb = WandbRun(
            folder=job.folder,
            run_id=self._wandb_id,
            name=record["name"],
            group=record["sweep"],
            job_type=config.mode,
            config=to_plain(config),
            mode=config.wandb.mode,
            project=config.wandb.project,
            entity=config.wandb.entity,
            tags=config.wandb.tags,
        )
        self.status = "failed"

    def log(self, row: Mapping[str, float], fraction: float) -> None:
        self._metrics.log(row)
        self._wandb.log(row)
        self._display.show(row, fraction)

    def save(self, state: Mapping[str, Any], snapshot: Mapping[str, Any] | None) -> None:
        config, folder = self._job.config, self._job.folder
        self._metrics.sync()
        if snapshot:
            self.save_snapshot(snapshot, state["progress"]["iteration"])
        path = save_checkpoint(
            folder, {**state, "wandb_id": self._wandb_id}, config.checkpoint.keep
        )
        if config.wandb.checkpoints:
            self._wandb.log_checkpoint(path)

    def save_snapshot(self, snapshot: Mapping[str, Any], iteration: int) -> None:
        write_json(self._job.folder / SNAPSHOT, {"iteration": iteration, **snapshot})
        self._wandb.log_snapshot(snapshot)

    def close(self) -> None:
        self._metrics.close()
        self._wandb.close(self.status)


@contextmanager
def open_outputs(
    job: Job, control: Control, iteration: int = 0, total: int | None = None
) -> Iterator[Outputs]:
    """Keep the rows up to `iteration`, of a job that has `total` iterations if that is known."""
    with ExitStack() as stack:
        display = ProgressDisplay(total)
        outputs = Outputs(job, iteration, display)
        stack.callback(outputs.close)
        stack.callback(control.rest)  # an upload to wandb is no hang
        stack.callback(display.close)
        yield outputs
