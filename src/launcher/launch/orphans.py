"""Ends a process when the one that it works for has gone, even if that one was killed."""

import fcntl
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import cache
from multiprocessing.connection import Connection

_POLL = 0.2


def die_with(lifeline: Connection) -> None:
    """End this process when the other end of a pipe that nobody writes to is closed."""
    if hasattr(fcntl, "F_SETSIG"):
        # Linux sends the signal itself, which ends even a suspended or deadlocked process.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def die_with_parent(meanwhile: Callable[[], None] = lambda: None) -> None:
    """For a process that torchrun or joblib started, and so has no lifeline."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            meanwhile()
            time.sleep(_POLL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
