"""Reads runs back from the .wandb files that wandb writes, online and offline alike."""

import json
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wandb.proto import wandb_internal_pb2

FILE_HEADER = 7
BLOCK = 32 * 1024
CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, kind
WHOLE_CHUNK, LAST_CHUNK = 1, 4


@dataclass
class OfflineRun:
    """One start of a run. A resumed run has several, with the same id."""

    path: Path
    id: str = ""
    name: str = ""
    group: str | None = None
    job_type: str = ""
    project: str = ""
    sweep_id: str | None = None
    tags: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    # The rows of numbers. The row of pictures and tables goes to `media`.
    history: list[dict[str, Any]] = field(default_factory=list)
    media: dict[str, dict[str, Any]] = field(default_factory=dict)
    x_axes: dict[str, str] = field(default_factory=dict)
    # For each artifact, its files' names and where wandb keeps them.
    artifacts: list[dict[str, Path]] = field(default_factory=list)
    exit_code: int | None = None


def read_runs(folder: Path) -> list[OfflineRun]:
    """Return the runs anywhere under `folder`, by job folder and then from the oldest."""
    paths = sorted(
        folder.rglob("run-*.wandb"), key=lambda path: (path.parents[1], path.stat().st_mtime_ns)
    )
    return [_read_run(path) for path in paths]


def _read_run(path: Path) -> OfflineRun:
    run = OfflineRun(path)
    for record in _records(path.read_bytes()):
        match record.WhichOneof("record_type"):
            case "run":
                start = record.run
                run.id, run.name, run.project = start.run_id, start.display_name, start.project
                run.group, run.sweep_id = start.run_group or None, start.sweep_id or None
                run.job_type, run.tags = start.job_type, list(start.tags)
                run.config = _values(start.config.update)
                run.config.pop("_wandb", None)
            case "history":
                row = _values(record.history.item)
                media = {name: value for name, value in row.items() if isinstance(value, dict)}
                run.media.update(media)
                if not media:
                    run.history.append(row)
            case "metric" if record.metric.step_metric:
                name = record.metric.glob_name or record.metric.name
                run.x_axes[name] = record.metric.step_metric
            case "artifact":
                files = record.artifact.manifest.contents
                run.artifacts.append({file.path: Path(file.local_path) for file in files})
            case "exit":
                run.exit_code = record.exit.exit_code
    return run


def _values(items: Iterable[Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for item in items:
        *parents, name = item.nested_key or [item.key]
        level = values
        for parent in parents:
            level = level.setdefault(parent, {})
        level[name] = json.loads(item.value_json)
    return values


def _records(content: bytes) -> Iterator[Any]:
    position, pending = FILE_HEADER, b""
    while position + CHUNK_HEADER.size <= len(content):
        if (left_in_block := BLOCK - position % BLOCK) < CHUNK_HEADER.size:
            position += left_in_block
            continue
        _, length, kind = CHUNK_HEADER.unpack_from(content, position)
        start = position + CHUNK_HEADER.size
        position = start + length
        if position > len(content):
            return
        pending += content[start:position]
        if kind in (WHOLE_CHUNK, LAST_CHUNK):
            yield wandb_internal_pb2.Record.FromString(pending)
            pending = b""
