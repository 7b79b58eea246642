"""metrics.jsonl: one JSON object per logged iteration, each iteration once."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from launcher.files import METRICS
from launcher.storage import to_json, write_atomically, write_error


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """Return the rows of a run, without any line that a crash tore."""
    path = folder / METRICS
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            row = json.loads(line)
        except ValueError:
            continue
        if isinstance(row, dict) and "iteration" in row:
            rows.append(row)
    return rows


def last_values(folder: Path) -> dict[str, Any]:
    """Return the last value of every metric that a run has logged."""
    return latest(read_metrics(folder))


def latest(rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for row in rows for name, value in row.items()}


class MetricsFile:
    """Appends rows after `iteration`. Later rows are dropped: the run is about to repeat them."""

    def __init__(self, folder: Path, iteration: int) -> None:
        self._path = folder / METRICS
        kept = [row for row in read_metrics(folder) if row["iteration"] <= iteration]
        write_atomically(self._path, "".join(to_json(row) + "\n" for row in kept))
        self._file = self._path.open("ab", buffering=0)

    def log(self, row: Mapping[str, float]) -> None:
        line = (to_json(row) + "\n").encode()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise write_error(self._path, error) from error

    def sync(self) -> None:
        """Put the rows on disk, so that no checkpoint is ever ahead of them."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
