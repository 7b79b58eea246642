"""The process that ranks are forked from. It imports torch once for a whole sweep."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from launcher.control import STOP_SIGNALS

CONTEXT = multiprocessing.get_context("forkserver")


def warm_up() -> None:
    """Start the server if need be. It loads torch while the caller goes on with its checks."""
    CONTEXT.set_forkserver_preload(["launcher.launch.preload"])
    # These helpers inherit the mask, so a signal to the whole process group cannot end them.
    for helper in (resource_tracker, forkserver):
        previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            with _plain_parent():
                helper.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def fork(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """Run `target(*arguments)` in a new process that prints where this one does."""
    warm_up()
    outputs = tuple(Connection(os.dup(number), readable=False) for number in (1, 2))
    process = CONTEXT.Process(target=_redirected, args=(outputs, target, arguments))
    with _plain_parent():
        process.start()
    for output in outputs:
        output.close()
    return process


def _redirected(
    outputs: tuple[Connection, ...], target: Callable[..., None], arguments: tuple[Any, ...]
) -> None:
    for number, output in enumerate(outputs, start=1):
        os.dup2(output.fileno(), number)
    target(*arguments)


@contextmanager
def _plain_parent() -> Iterator[None]:
    """Hide what a child would otherwise copy from this process, and fail on.

    It would run the user's script again, and look for a start method that only joblib has.
    """
    main, method = sys.modules["__main__"], multiprocessing.get_start_method(allow_none=True)
    sys.modules["__main__"] = ModuleType("__main__")
    multiprocessing.set_start_method("forkserver", force=True)
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        multiprocessing.set_start_method(method, force=True)
