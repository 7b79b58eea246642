"""What a job needs in one of joblib's workers, beside other jobs and away from the sweep."""

import fcntl
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import cycle
from pathlib import Path

from launcher.control import STOP_SIGNALS
from launcher.jobs.job import Slot

_POLL = 0.2


def stop_marker(sweep_folder: Path) -> Path:
    """The file whose presence tells every worker that the sweep has been stopped."""
    return sweep_folder / ".stopped"


@cache
def follow_sweep(sweep_folder: Path) -> None:
    """From now on, stop this worker's job when the sweep stops, and die when the sweep does."""
    # joblib kills all its workers if one dies, so an idle one must sit out a Ctrl-C.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: None)
    sweep = os.getppid()

    def watch() -> None:
        while os.getppid() == sweep:
            if stop_marker(sweep_folder).exists():
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_POLL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def take_slot(sweep_folder: Path, count: int) -> Iterator[Slot]:
    """Hold one of `count` slots. joblib does not tell a worker which of them it is."""
    for number in cycle(range(count)):
        with (sweep_folder / f".slot-{number}").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(_POLL / count)
                continue
            yield Slot(number, count)
            return
