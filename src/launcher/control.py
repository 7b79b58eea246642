"""A running job's ties to the outside: signals that ask it to stop, and a watch for hangs."""

import faulthandler
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
# A rank that waits for another must time out, and say so, before it takes itself for hung.
HANG_MARGIN = 1.5
# Past the timeout by this much, a process is stuck in native code, where `Hung` cannot reach it.
_LAST_RESORT_MARGIN = 8.0
_STDERR = 2


def votes_for(stop: signal.Signals | None) -> list[bool]:
    """Return a rank's wish to stop, in a form that the ranks can sum."""
    return [stop == candidate for candidate in STOP_SIGNALS]


def elected(votes: Iterable[float]) -> signal.Signals | None:
    return next((stop for stop, count in zip(STOP_SIGNALS, votes, strict=True) if count), None)


class Hung(BaseException):
    """No iteration ended in time. Not an `Exception`, so that a user's code cannot swallow it."""


class Control:
    """A signal only sets a flag. The ranks agree on it at the end of the iteration.

    The jobs of a sweep share one, so that a signal which comes too late for a job stops the next.
    With `on_beat` the process is supervised: its launcher counts Ctrl-Cs, and kills it if need be.
    """

    def __init__(
        self,
        on_beat: Callable[[bool], None] | None = None,
        on_stop: Callable[[signal.Signals], None] | None = None,
    ) -> None:
        self.stop: signal.Signals | None = None
        self.timeout = 0.0  # seconds, set by each job
        self._on_beat, self._on_stop = on_beat, on_stop
        self._listening = self._interrupted = False
        self._armed_at = -math.inf

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Handle signals within the block."""
        if self._listening or threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = self.listen()
        try:
            yield
        finally:
            self.rest()
            self._listening = False
            for number, handler in previous.items():
                signal.signal(number, handler)

    def listen(self) -> dict[signal.Signals, "signal._HANDLER"]:
        """Handle signals from now on. Returns the handlers that this replaces."""
        handlers = dict.fromkeys(STOP_SIGNALS, self._hear) | {signal.SIGALRM: self._hang}
        self._listening = True
        return {number: signal.signal(number, handler) for number, handler in handlers.items()}

    def request_stop(self, cause: signal.Signals) -> None:
        if not self.stop:
            self.stop = cause
            if self._on_stop:
                self._on_stop(cause)

    def beat(self) -> None:
        """Report progress. The next beat is due within the timeout."""
        if self._listening:
            signal.setitimer(signal.ITIMER_REAL, self.timeout + HANG_MARGIN)
        if self._on_beat:
            self._on_beat(True)
        elif self._listening and (now := time.monotonic()) > self._armed_at + 1:
            self._armed_at = now  # arming starts a thread, which costs too much for every beat
            if not _interactive():
                seconds = self.timeout + _LAST_RESORT_MARGIN
                faulthandler.dump_traceback_later(seconds, exit=True, file=_STDERR)

    def rest(self) -> None:
        """Stop expecting beats."""
        if self._listening:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if self._on_beat:
            self._on_beat(False)
        elif self._armed_at > -math.inf:
            self._armed_at = -math.inf
            faulthandler.cancel_dump_traceback_later()

    def _hear(self, number: int, frame: FrameType | None) -> None:
        self.request_stop(signal.Signals(number))
        if number != signal.SIGINT or self._on_beat:
            return
        if self._interrupted:
            if _interactive():
                raise KeyboardInterrupt
            os._exit(128 + number)
        self._interrupted = True
        with suppress(OSError):  # not `print`, which this handler may have interrupted
            os.write(_STDERR, b"\nStopping with a checkpoint. Ctrl-C again quits at once.\n")

    def _hang(self, number: int, frame: FrameType | None) -> None:
        place = traceback.extract_stack(frame)[-1]
        raise Hung(
            f"it made no progress for {self.timeout:g} s (hardware.timeout), and was in "
            f"{place.name} ({Path(place.filename).name}, line {place.lineno})"
        )


def _interactive() -> bool:
    """Whether this is a prompt or a notebook, whose process is not ours to end."""
    return hasattr(sys, "ps1")
