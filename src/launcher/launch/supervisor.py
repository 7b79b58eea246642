"""Runs a job's ranks on this machine, and finds out which of them failed first."""

import math
import os
import signal
import tempfile
import time
from multiprocessing.connection import wait
from pathlib import Path

from launcher.control import HANG_MARGIN, Control
from launcher.jobs.job import Ending
from launcher.launch.child import RESTING, STARTING, Order
from launcher.launch.crew import RankProcess, crew_for
from launcher.launch.rank import Assignment, Failure, silence
from launcher.tracking.console import is_quiet

_POLL = 0.1
# After a rank reports a lost peer, this long for the rank at fault to speak for itself.
_BLAME_SECONDS = HANG_MARGIN + 1.0
# After a failure, this long for the survivors to close their logs.
_GRACE_SECONDS = 8.0


def supervise(assignments: list[Assignment], control: Control) -> Ending | Failure:
    """Run the ranks to their end, and return rank 0's ending or the first failure."""
    # A store in a file opens no port.
    with (
        tempfile.TemporaryDirectory(prefix="gfn-launcher-") as scratch,
        crew_for(assignments) as ranks,
    ):
        surroundings = dict(os.environ), str(Path.cwd()), is_quiet()
        for rank, assignment in zip(ranks, assignments, strict=True):
            rank.begin(Order(assignment, f"{scratch}/store", *surroundings))
        return _watch(ranks, control, assignments[0].job.config.hardware.timeout)


def _watch(ranks: list[RankProcess], control: Control, timeout: float) -> Ending | Failure:
    cause: Failure | None = None
    blame_at = give_up_at = math.inf
    all_awake_at = time.monotonic()
    told = False
    waiting = ranks
    while waiting:
        for rank in ranks:
            if rank.pulse.stop:  # a buffer rank has no other way to tell the trainers
                control.request_stop(signal.Signals(rank.pulse.stop))
        if control.stop and not told:
            told = True
            for rank in waiting:
                rank.send_signal(control.stop)

        ready = wait([rank.pipe for rank in waiting], _POLL)
        now = time.monotonic()
        for rank in waiting:
            if rank.pipe in ready:
                rank.result = result = rank.receive()
                if isinstance(result, Failure):
                    blame_at = min(blame_at, now + _BLAME_SECONDS)
                    cause = cause or (None if result.secondary else result)
        waiting = [rank for rank in waiting if rank.result is None]

        # Nobody times out on ranks that are all stuck at once, or on one that owes no heartbeat.
        suspended = [rank for rank in waiting if rank.suspended]
        all_awake_at = all_awake_at if suspended else now
        beats = [rank.pulse.beat for rank in ranks]
        last_beat = max(beats) if max(beats) > STARTING and RESTING not in beats else now
        if now > min(all_awake_at, last_beat) + timeout + 2 * _BLAME_SECONDS:
            blame_at = min(blame_at, now)

        busy = [rank for rank in waiting if rank.pulse.beat != RESTING or rank in suspended]
        if cause is None and busy and now >= blame_at:
            # Buffer ranks have no heartbeat, and only wait for the trainers.
            suspects = suspended or [r for r in busy if r.pulse.beat > STARTING] or busy
            cause = silence([rank.number for rank in suspects], timeout)
        if cause:
            give_up_at = min(give_up_at, now + _GRACE_SECONDS)
            # A rank that is still busy has not noticed, and will not: it has nothing to save.
            if now >= give_up_at or (now >= blame_at and busy == waiting):
                break

    results = [rank.result for rank in ranks]
    outcome = cause or next((r for r in results if isinstance(r, Failure)), results[0])
    assert outcome is not None
    return outcome
