"""A job's folder: the files that say which job it holds, and the refusal of any other."""

import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from launcher.config import saved
from launcher.errors import ConfigError, LauncherError
from launcher.files import CHECKPOINTS, CONFIG, METRICS, RECORD, SAMPLES, SUMMARY, SWEEP
from launcher.jobs.job import COMMAND, Job, Prepared
from launcher.jobs.lock import ELSEWHERE, locked
from launcher.storage import read_json, remove_unfinished, write_json

_OUTPUTS = (CONFIG, SUMMARY, METRICS, CHECKPOINTS, SAMPLES)


def check_same_job(job: Job, prepared: Prepared | None = None) -> None:
    """Refuse a folder that holds anything but this job. It writes nothing."""
    folder, record = job.folder, read_json(job.folder / RECORD)
    if record is None and (folder / SWEEP).exists():
        raise ConfigError(f"{folder} holds a sweep. {ELSEWHERE}")
    if record is None or not (folder / CONFIG).exists():
        # A record alone is that of a job that was refused, or killed between its first two files.
        if taken := _outputs(folder, but=SUMMARY if record else None):
            raise ConfigError(f"{folder} holds {taken[0]}, but not a whole job. {ELSEWHERE}")
        return
    differences = saved.job_differences(saved.load_config(folder), job.config)
    if prepared:
        differences += changed_inputs(record, prepared)
    if differences:
        remedy = (
            "A run cannot change these. Leave them out, or start a new run."
            if job.config.resume
            else f"{ELSEWHERE} To go on with that job, with a larger budget or other rates if you "
            f"like, use: {job.resume_command}"
        )
        listed = "".join(f"  {difference}\n" for difference in differences)
        raise ConfigError(f"{folder} holds a different job:\n{listed}{remedy}")


def changed_inputs(record: dict[str, Any], prepared: Prepared) -> list[str]:
    return [
        f"{key} has changed: it was {old[:12]}, and is now {prepared.fingerprint[key][:12]}"
        for key, old in record["fingerprint"].items()
        if prepared.fingerprint.get(key, old) != old
    ]


@contextmanager
def claimed(job: Job, prepared: Prepared) -> Iterator[dict[str, Any] | None]:
    """Become the folder's only writer. Yields the summary if the job has already finished."""
    check_same_job(job, prepared)
    with locked(job.folder):
        check_same_job(job, prepared)  # another job may have come and gone in between
        summary = read_json(job.folder / SUMMARY)
        if summary and summary["status"] == "finished" and not _wants_more(job, summary):
            yield summary
            return
        for folder in (job.folder, job.folder / CHECKPOINTS, job.folder / SAMPLES):
            remove_unfinished(folder)
        _write_record(job, prepared)
        (job.folder / SUMMARY).unlink(missing_ok=True)
        saved.save_config(job.config, job.folder)
        yield None


def _wants_more(job: Job, summary: dict[str, Any]) -> bool:
    if job.config.mode != "train":
        return False
    schedule = job.config.schedule
    budgets = {"trajectories": schedule.n_trajectories, "env_steps": schedule.n_env_steps}
    return all(budget is None or summary[key] < budget for key, budget in budgets.items())


def _write_record(job: Job, prepared: Prepared) -> None:
    earlier = read_json(job.folder / RECORD) or {}
    inherited = earlier if job.config.resume else {}
    by_key = {o.partition("=")[0]: o for o in (*inherited.get("overrides", ()), *job.overrides)}
    overrides = [override for key, override in by_key.items() if key != "resume"]
    flags = list(job.flags) or inherited.get("flags", [])
    name = " ".join(o.removeprefix("+experiment=") for o in overrides if not o.startswith("wandb."))
    record = {
        "name": job.config.wandb.name or earlier.get("name") or name or job.config.env.name,
        "mode": job.config.mode,
        "overrides": overrides,
        "flags": flags,
        "command": f"{COMMAND} {shlex.join([*flags, *overrides])}".strip(),
        "sweep": earlier.get("sweep") or job.sweep,
        "wandb_id": earlier.get("wandb_id") or uuid.uuid4().hex[:12],
        "fingerprint": prepared.fingerprint,
    }
    write_json(job.folder / RECORD, record)


def record_refusal(folder: Path, overrides: list[str], error: str) -> None:
    """Leave word for the sweep's report of a job that never started, if its folder is unused."""
    with suppress(OSError, LauncherError):
        if not _outputs(folder, but=SUMMARY):
            record = {"name": " ".join(overrides), "overrides": overrides, "fingerprint": {}}
            write_json(folder / RECORD, record)
            _write_failure(folder, error)


def record_loss(folder: Path) -> None:
    """Mark as failed a job that has left no summary, unless it is still running."""
    with suppress(LauncherError), locked(folder):
        if not (folder / SUMMARY).exists():
            _write_failure(folder, "The job ended without a summary: killed, or out of disk space.")


def _write_failure(folder: Path, error: str) -> None:
    write_json(folder / SUMMARY, {"status": "failed", "error": error, "metrics": {}})


def _outputs(folder: Path, but: str | None) -> list[str]:
    return [name for name in _OUTPUTS if name != but and (folder / name).exists()]
