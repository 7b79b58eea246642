"""How this package compiles CPU kernels with numba."""

import fcntl
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, because a
# run that diverges must be seen to.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}

_PATIENCE = 40.0  # seconds; about twice what compiling every kernel takes


def kernel(function: F) -> F:
    """Compile on first call, and cache on disk wherever there is a folder to write to."""
    return _compile(function)


def leaf_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so can take arrays and views without counting them.

    Each count is an atomic operation, and a call would make two for every array that it is given.
    """
    return _compile(function, _nrt=False)


def _compile(function: F, **options: Any) -> F:
    # numba notices a change to a kernel's own file, but not to the kernels that it calls.
    function.__qualname__ += f"_{_sources_digest()}"
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS, **options)(function))


@cache
def _sources_digest() -> str:
    package = Path(__file__).parent
    callees = [package / "jit.py", package / "rng.py", *sorted(package.glob("gflownet/fast/*.py"))]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in callees)):08x}"


@contextmanager
def compiling() -> Iterator[None]:
    """Hold this around first calls, so that one process compiles and the rest load its result.

    numba's cache index is not safe when two processes add different signatures at once.
    """
    lock = None
    with suppress(OSError):
        path = f"{tempfile.gettempdir()}/gfn-launcher-{os.getuid()}.lock"
        lock = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        _wait_for(lock)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)


def _wait_for(lock: int) -> None:
    """Go on without the lock in the end: its holder may be a job that somebody has suspended."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    return None
