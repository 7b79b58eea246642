"""Starts, calls and stops the process in which wandb runs.

In the training process wandb would hold the GIL for its import and for every row, hook the exit,
and block where nothing can interrupt it. A process of its own can be given up on at any moment.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import Pipe, util
from typing import Any, ClassVar

POLL_SECONDS = 0.1
EXIT_SECONDS = 2.0
# wandb keeps about 40 KB of every run that it has finished.
RUNS_PER_WORKER = 100


class WorkerError(Exception):
    """The worker raised, died or did not answer in time."""


@dataclass
class Answer:
    """What the worker has to tell after a request."""

    error: str | None = None
    # Why rows are not reaching the server. They are still written to disk.
    trouble: str | None = None
    url: str | None = None
    omissions: list[str] = field(default_factory=list)
    # After `finish`: what `wandb sync` has left to do, and whether the worker can take a new run.
    sync_arguments: list[str] = field(default_factory=list)
    reusable: bool = True


class WorkerProcess:
    # One worker is kept between the jobs of a sweep, which saves each the import of wandb.
    _idle: ClassVar[dict[int, "WorkerProcess"]] = {}
    _idle_lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self) -> None:
        self._context = _context()
        self._runs = 0
        self._connection, theirs = Pipe()
        # wandb leaves temporary files behind unless it exits at leisure.
        self._scratch = tempfile.mkdtemp(prefix="wandb-")
        environment = {"WANDB_ERROR_REPORTING": "false", **os.environ, "TMPDIR": self._scratch}
        # The worker starts its own service, so that killing it disturbs no other run.
        environment.pop("WANDB_SERVICE", None)
        arguments = [str(theirs.fileno()), str(os.getpid()), self._scratch]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "launcher.tracking.wandb_worker", *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                # Signals to the job's process group must leave wandb alive to record the ending.
                start_new_session=True,
            )
        # Unlike atexit, this also runs when a multiprocessing child ends.
        self._finalizer = util.Finalize(None, self._stop, exitpriority=0)

    @classmethod
    def acquire(cls) -> "WorkerProcess":
        """Return the idle worker if it was started in the same circumstances, or a new one."""
        with cls._idle_lock:
            worker = cls._idle.pop(os.getpid(), None)
        if worker and worker._context == _context() and worker._process.poll() is None:
            return worker
        if worker:
            worker._finalizer()
        return cls()

    def release(self) -> None:
        self._runs += 1
        with self._idle_lock:
            if self._runs < RUNS_PER_WORKER and self._idle.setdefault(os.getpid(), self) is self:
                return
        self._finalizer()

    def call(self, method: str, *arguments: Any, expired: Callable[[], bool]) -> Answer:
        """Run a method of the worker's `Recorder`, and wait for it until `expired()`."""
        try:
            self._connection.send((method, arguments))
            while not self._connection.poll(POLL_SECONDS):
                if expired():
                    raise WorkerError("no answer in time")
            answer: Answer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise WorkerError("its process has ended") from error
        if answer.error:
            raise WorkerError(answer.error)
        return answer

    def kill(self) -> None:
        """End the worker now. wandb's service follows when it sees that its parent has gone."""
        self._process.kill()
        self._finalizer()

    def _stop(self) -> None:
        # Closing alone would go unseen while a forked child holds a copy of the connection.
        with contextlib.suppress(OSError):
            self._connection.send(None)
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _context() -> dict[str, str]:
    """What wandb reads only once in a process."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("WANDB_") or name in ("HOME", "NETRC")
    }
