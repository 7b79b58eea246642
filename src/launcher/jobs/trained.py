"""Reads a trained run for the jobs that use one, and checks that it is still what it was."""

from dataclasses import replace
from typing import Any

from launcher.config.saved import load_config, model_differences
from launcher.config.schema import Config
from launcher.distributed.ranks import Ranks
from launcher.distributed.topology import Topology
from launcher.errors import ConfigError, LauncherError
from launcher.files import RECORD
from launcher.jobs.assembly import build_task, prepared_from, try_task
from launcher.jobs.folder import changed_inputs
from launcher.jobs.job import Job, Prepared
from launcher.storage import read_json
from launcher.training.checkpoints import Checkpoint, load_checkpoint
from launcher.training.task import Task
from launcher.training.trainer import load_agent

_CHECKPOINT = "run (its last checkpoint)"


def prepare(job: Job, topology: Topology, on_gpu: bool) -> Prepared:
    """Check the run that the job reads, and tie the job to that run's present checkpoint."""
    if job.folder == job.config.run:
        raise ConfigError(f"hydra.run.dir: mode={job.config.mode} needs a folder of its own.")
    checkpoint = _trained_checkpoint(job.config)
    prepared = try_task(job.config, on_gpu)
    _require_same_inputs(job.config, prepared)
    return replace(prepared, fingerprint=prepared.fingerprint | {_CHECKPOINT: checkpoint.checksum})


def load_task(job: Job, ranks: Ranks) -> tuple[Task, dict[str, int]]:
    """Return the model that `prepare` checked, and how far it had trained."""
    task, checksum, progress = trained_task(job.config, ranks)
    record = read_json(job.folder / RECORD) if ranks.is_leader else None
    if record and record["fingerprint"][_CHECKPOINT] != checksum:
        raise LauncherError(f"run: {job.config.run} has trained on. Start again, in a new folder.")
    return task, {key: progress[key] for key in ("iteration", "trajectories", "env_steps")}


def _trained_checkpoint(config: Config) -> Checkpoint:
    """Return the last checkpoint of `config.run`, provided that this config can read it."""
    run = config.run
    assert run is not None
    trained = load_config(run)
    if trained.mode != "train":
        raise ConfigError(f"run: {run} holds a {trained.mode} job. Name the training run's folder.")
    if differences := model_differences(trained, config):
        raise ConfigError(f"run: {run} was trained otherwise: {'; '.join(differences)}.")
    checkpoint = load_checkpoint(run)
    if checkpoint is None:
        raise ConfigError(f"run: {run} has no checkpoint yet. Let it train, or resume it.")
    return checkpoint


def trained_task(config: Config, ranks: Ranks) -> tuple[Task, str, dict[str, int]]:
    """Return the lead agent of `config.run` on every rank, with its checksum and progress."""
    message: dict[str, Any] = {}
    if ranks.is_leader:
        _, checksum, state = _trained_checkpoint(config)
        agent = state["agents"][state["lead_agent"]]
        message = agent | {"adam": None, "checksum": checksum, "progress": state["progress"]}
    message = ranks.world.broadcast(message)
    task = build_task(config, ranks)
    if ranks.is_leader:
        _require_same_inputs(config, prepared_from(config, task))
    load_agent(task, message)
    return task, message["checksum"], message["progress"]


def _require_same_inputs(config: Config, prepared: Prepared) -> None:
    assert config.run is not None
    record = read_json(config.run / RECORD)
    if record and (differences := changed_inputs(record, prepared)):
        raise ConfigError(f"run: since {config.run} was trained, {'; '.join(differences)}.")
