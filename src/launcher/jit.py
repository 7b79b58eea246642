"""How this package compiles CPU kernels with numba."""

import fcntl
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, because a
# run that diverges must be seen to.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: F) -> F:
    """Compile on first call, and cache on disk wherever there is a folder to write to."""
    return _compile(function)


def leaf_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so can take arrays and views without counting them.

    Each count is an atomic operation, and a call would make two for every array that it is given.
    """
    return _compile(function, _nrt=False)


def load_compiler() -> None:
    """Do what numba puts off until its first kernel, which takes far longer than loading one."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()


class _SharedCache(FunctionCache):
    """Two processes that save different signatures at once could give both the same file."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full disk or a file system with no locks costs the next run a compilation, no more.
        with suppress(OSError), Path(self.cache_path, "kernels.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            super().save_overload(signature, compiled)


def _compile(function: F, **options: Any) -> F:
    # numba notices a change to a kernel's own file, but not to the kernels that it calls.
    function.__qualname__ += f"_{_sources_digest(Path(function.__code__.co_filename).parent)}"
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # no folder can be written to
        dispatcher._cache = _SharedCache(function)
    return cast(F, dispatcher)


@cache
def _sources_digest(folder: Path) -> str:
    """A kernel calls only those in its own folder, and the hash in rng.py."""
    here = Path(__file__)
    sources = [path.read_bytes() for path in sorted(folder.glob("*.py"))]
    callees = [text for text in sources if b"launcher.jit import" in text]
    shared = [here.read_bytes(), here.with_name("rng.py").read_bytes()]
    return f"{zlib.crc32(b''.join(callees + shared)):08x}"
