"""What a job needs in one of joblib's workers, beside other jobs and away from the sweep."""

import fcntl
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import cycle
from pathlib import Path

from launcher.control import Control
from launcher.jobs.job import Slot
from launcher.launch.orphans import die_with_parent

# The file that tells the sweep and all its workers which signal has stopped one of them.
_MARKER = ".stopped"


def mark_stopped(sweep_folder: Path, cause: signal.Signals) -> None:
    with suppress(OSError):
        (sweep_folder / _MARKER).write_text(cause.name)


def marked_stop(sweep_folder: Path) -> signal.Signals | None:
    with suppress(OSError, KeyError):
        return signal.Signals[(sweep_folder / _MARKER).read_text()]
    return None


def clear_marks(sweep_folder: Path) -> None:
    for path in (sweep_folder / _MARKER, *sweep_folder.glob(".slot-*")):
        path.unlink(missing_ok=True)


@cache
def worker_control(sweep_folder: Path) -> Control:
    """From now on, stop this worker's job when the sweep stops, and die when the sweep does."""
    # The sweep answers a second Ctrl-C, which makes this process a supervised one.
    control = Control(on_beat=lambda working: None, on_stop=partial(mark_stopped, sweep_folder))
    # For good: joblib kills all its workers if one dies, so an idle one must sit out a signal.
    control.listen()

    def follow() -> None:
        control.stop = control.stop or marked_stop(sweep_folder)

    follow()
    die_with_parent(follow)
    return control


@contextmanager
def take_slot(sweep_folder: Path, count: int) -> Iterator[Slot]:
    """Hold one of `count` slots. joblib does not tell a worker which of them it is."""
    for number in cycle(range(count)):
        with (sweep_folder / f".slot-{number}").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.2 / count)
                continue
            yield Slot(number, count)
            return
