"""Starts a job's ranks on this machine, and finds out which of them failed first."""

import math
import signal
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from launcher.control import HANG_MARGIN, Control
from launcher.jobs.job import Ending
from launcher.launch import child
from launcher.launch.forkserver import CONTEXT, fork
from launcher.launch.rank import Assignment, Failure, silence

_POLL = 0.05
# After a rank reports a lost peer, this long for the rank at fault to speak for itself.
_BLAME_SECONDS = HANG_MARGIN + 1.0
# After a failure, this long for the survivors to close their logs.
_GRACE_SECONDS = 8.0


@dataclass
class _Rank:
    number: int
    process: BaseProcess
    pipe: Connection
    result: Ending | Failure | None = None

    def receive(self) -> Ending | Failure:
        """Results come by pipe: a rank that ends without sending one has crashed."""
        try:
            result: Ending | Failure = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(2)
            code = self.process.exitcode or 0
            how = (
                f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
            )
            hint = " If nobody did that, the machine may have run out of memory."
            return Failure(f"Rank {self.number} {how}.{hint if code == -signal.SIGKILL else ''}")
        return result

    @property
    def suspended(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED
        return False


def supervise(assignments: list[Assignment], control: Control) -> Ending | Failure:
    """Run the ranks to their end, and return rank 0's ending or the first failure."""
    heartbeats = CONTEXT.RawArray("d", len(assignments))
    ranks: list[_Rank] = []
    # A store in a file opens no port.
    with tempfile.TemporaryDirectory(prefix="gfn-launcher-") as scratch:
        try:
            for number, assignment in enumerate(assignments):
                ours, theirs = CONTEXT.Pipe()
                with theirs:
                    process = fork(child.main, assignment, f"{scratch}/store", theirs, heartbeats)
                ranks.append(_Rank(number, process, ours))
            return _watch(ranks, heartbeats, control, assignments[0].job.config.hardware.timeout)
        finally:
            for rank in ranks:
                if rank.process.is_alive():
                    rank.process.kill()
            for rank in ranks:
                rank.process.join()
                rank.process.close()
                rank.pipe.close()


def _watch(
    ranks: list[_Rank], heartbeats: Any, control: Control, timeout: float
) -> Ending | Failure:
    cause: Failure | None = None
    blame_at = give_up_at = math.inf
    told = False
    while waiting := [rank for rank in ranks if rank.result is None]:
        if control.stop and not told:
            told = True
            for rank in waiting:
                with suppress(OSError):
                    rank.pipe.send(int(control.stop))

        ready = wait([rank.pipe for rank in waiting], _POLL)
        now = time.monotonic()
        for rank in waiting:
            if rank.pipe in ready:
                rank.result = result = rank.receive()
                if isinstance(result, Failure):
                    blame_at = min(blame_at, now + _BLAME_SECONDS)
                    cause = cause or (None if result.secondary else result)

        # Ranks that are all stuck at once leave nobody to time out and report it.
        last_beat = max(heartbeats)
        stalled = last_beat > 0 and child.RESTING not in heartbeats
        if cause is None and stalled and now > last_beat + timeout + 2 * _BLAME_SECONDS:
            blame_at = min(blame_at, now)
        busy = [r for r in ranks if r.result is None and heartbeats[r.number] != child.RESTING]
        if cause is None and busy and now >= blame_at:
            suspects = [rank for rank in busy if rank.suspended] or busy
            cause = silence([rank.number for rank in suspects], timeout)

        if cause:
            give_up_at = min(give_up_at, now + _GRACE_SECONDS)
            # A rank that is still busy has not noticed, and will not: it has nothing to save.
            if now >= give_up_at or (now >= blame_at and len(busy) == len(waiting)):
                break

    results = [rank.result for rank in ranks]
    outcome = cause or next((r for r in results if isinstance(r, Failure)), results[0])
    assert outcome is not None
    return outcome
