"""One writer for each folder."""

import errno
import fcntl
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from launcher.errors import ConfigError

log = logging.getLogger(__name__)

ELSEWHERE = "Choose another folder with hydra.run.dir=DIR (hydra.sweep.dir for a sweep)."
_LOCK_PATIENCE = 2.0  # seconds for the last processes of a killed job to go


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The kernel drops the lock when its holder dies, so a crash never leaves a folder shut."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / ".lock").open("a+")
    except OSError as error:
        raise ConfigError(f"Cannot write to {folder}: {error.strerror}. {ELSEWHERE}") from None
    with file:
        deadline = time.monotonic() + _LOCK_PATIENCE
        while not _try_lock(file.fileno(), folder):
            if time.monotonic() > deadline:
                file.seek(0)
                holder = file.read() or "another process"
                raise ConfigError(
                    f"{folder} is in use by {holder}. Wait for it to end, or stop it."
                )
            time.sleep(0.05)
        with suppress(OSError):
            os.ftruncate(file.fileno(), 0)
            os.write(file.fileno(), f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield


def _try_lock(descriptor: int, folder: Path) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        log.warning(f"{folder} is on a file system with no locks. Start no second job in it.")
    return True
