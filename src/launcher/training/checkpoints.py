"""Checkpoint files: written whole or not at all, checksummed, and loaded with `weights_only`.

A checkpoint is an ordinary `torch.save` archive. Its checksum covers every byte of that archive
and stands in the zip comment behind it, so `torch.load` opens the file as it is.
"""

import errno
import hashlib
import logging
import pickle
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from launcher.distributed.wire import decode, encode
from launcher.errors import ConfigError
from launcher.files import CHECKPOINTS
from launcher.storage import FORMAT_VERSION, check_format, write_atomically, write_error

log = logging.getLogger(__name__)

_PREFIX = b"sha256:"
_COMMENT_SIZE = len(_PREFIX) + 64


class Checkpoint(NamedTuple):
    path: Path
    checksum: str
    state: dict[str, Any]


def save_checkpoint(folder: Path, state: Mapping[str, Any], keep: int) -> Path:
    path = folder / CHECKPOINTS / f"iteration-{state['progress']['iteration']:09}.pt"
    content = encode({"format_version": FORMAT_VERSION, **state})
    content[-2:] = struct.pack("<H", _COMMENT_SIZE)  # a zip file ends with its comment's length
    try:
        path.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise write_error(path, error) from error
    write_atomically(path, memoryview(content + _comment(content)))
    for old in _paths(folder)[keep:]:
        old.unlink()
    return path


def load_checkpoint(folder: Path, set_aside: bool = False) -> Checkpoint | None:
    """Return the newest whole checkpoint, or None if there never was one.

    With `set_aside`, damaged ones are renamed, so that they do not count among those kept.
    """
    damaged = []
    for path in _paths(folder):
        try:
            content = path.read_bytes()
        except FileNotFoundError:  # pruned just now by the job that is running there
            if not path.is_symlink():
                return load_checkpoint(folder)
            content = b""
        except OSError as error:
            if error.errno != errno.EIO:
                raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
            content = b""
        archive, comment = content[:-_COMMENT_SIZE], content[-_COMMENT_SIZE:]
        if comment != _comment(archive):
            damaged.append(path)
            continue
        try:
            state = decode(content)
        except pickle.UnpicklingError:
            raise ConfigError(
                f"{path} holds more than tensors and plain values, and loading it could run code. "
                "Keep a plug-in's state to those, and remove this file."
            ) from None
        check_format(state, path)
        for skipped in damaged:
            log.warning(f"{skipped} is damaged: it fails its checksum. Using {path.name} instead.")
            if set_aside:
                skipped.rename(skipped.with_suffix(".damaged"))
        return Checkpoint(path, comment.removeprefix(_PREFIX).decode(), state)
    if damaged:
        raise ConfigError(
            f"Every checkpoint in {damaged[0].parent} is damaged: "
            f"{', '.join(path.name for path in damaged)}. Restore one from a backup, or delete "
            "them to train from the start."
        )
    return None


def _comment(archive: bytes | bytearray) -> bytes:
    return _PREFIX + hashlib.sha256(archive).hexdigest().encode()


def _paths(folder: Path) -> list[Path]:
    """Newest first."""
    paths = (folder / CHECKPOINTS).glob("iteration-[0-9]*.pt")
    return sorted(paths, key=lambda path: (len(path.name), path.name), reverse=True)
