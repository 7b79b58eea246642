"""Files that are either whole or absent, and that say which format they are in."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from launcher.errors import ConfigError, LauncherError

FORMAT_VERSION = 1


def write_atomically(path: Path, content: bytes | memoryview | str) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the old file whole."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
        # The new name lasts through a power cut only once its folder is synced too.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise write_error(path, error) from error


def write_error(path: Path, error: OSError) -> LauncherError:
    return LauncherError(
        f"Cannot write {path}: {error.strerror}. What was saved before is whole. "
        "Free some space or move the folder, then launch the job again."
    )


def remove_unfinished(folder: Path) -> None:
    """Delete what killed writers left behind. The caller must be the folder's only writer."""
    for leftover in folder.glob(".*.tmp"):
        leftover.unlink(missing_ok=True)


def to_json(value: Any, indent: int | None = None) -> str:
    """Serialise as strict JSON, in which a number that is not finite becomes null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, to_json({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any] | None:
    """Read a file that `write_json` wrote, or return None if there is none."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {path}: {error}. Restore or delete the file.") from error
    check_format(content, path)
    return dict(content)


def check_format(content: Any, path: Path) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise ConfigError(f"{path} has no format_version: gfn-launcher did not write it.")
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} is in format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade gfn-launcher."
        )


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
