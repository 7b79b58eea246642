"""How this package compiles CPU kernels with numba."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, because a
# run that diverges must be seen to.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: F) -> F:
    """Compile on first call, and cache on disk wherever there is a folder to write to."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS)(function))


@contextmanager
def compiling() -> Iterator[None]:
    """Hold this around first calls, so that one process compiles and the rest load its result.

    numba's cache index is not safe when two processes add different signatures at once.
    """
    lock = None
    with suppress(OSError):
        path = f"{tempfile.gettempdir()}/gfn-launcher-{os.getuid()}.lock"
        lock = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)
