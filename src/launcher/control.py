"""A running job's ties to the outside: signals that ask it to stop, and a watch for hangs."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
# A rank that waits for another must time out, and say so, before it takes itself for hung.
HANG_MARGIN = 1.5


class Hung(BaseException):
    """No iteration ended in time. Not an `Exception`, so that a user's code cannot swallow it."""


class Control:
    """A signal only sets a flag. The ranks agree on it at the end of the iteration."""

    def __init__(self, timeout: float, on_beat: Callable[[bool], None] | None = None) -> None:
        self.stop: signal.Signals | None = None
        self._timeout = timeout
        self._on_beat = on_beat
        self._listening = False
        self._interrupted = False

    @contextmanager
    def listening(self, impatient: bool = True) -> Iterator["Control"]:
        """Handle signals within the block. If `impatient`, a second Ctrl-C ends the process."""
        if threading.current_thread() is not threading.main_thread():
            yield self
            return

        def request_stop(number: int, frame: FrameType | None) -> None:
            if number == signal.SIGINT:
                if impatient and self._interrupted:
                    os._exit(128 + number)
                self._interrupted = True
            self.stop = self.stop or signal.Signals(number)

        handlers = dict.fromkeys(STOP_SIGNALS, request_stop) | {signal.SIGALRM: self._hang}
        previous = {number: signal.signal(number, h) for number, h in handlers.items()}
        self._listening = True
        try:
            yield self
        finally:
            self.rest()
            self._listening = False
            for number, handler in previous.items():
                signal.signal(number, handler)

    def beat(self) -> None:
        """Report progress. The next beat is due within the timeout."""
        self._watch(self._timeout + HANG_MARGIN)

    def rest(self) -> None:
        """Stop expecting beats."""
        self._watch(0)

    def _watch(self, seconds: float) -> None:
        if self._listening:
            signal.setitimer(signal.ITIMER_REAL, seconds)
        if self._on_beat:
            self._on_beat(seconds > 0)

    def _hang(self, number: int, frame: FrameType | None) -> None:
        place = traceback.extract_stack(frame)[-1]
        raise Hung(
            f"it made no progress for {self._timeout:g} s (hardware.timeout), and was in "
            f"{place.name} ({Path(place.filename).name}, line {place.lineno})"
        )
