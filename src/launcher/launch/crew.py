"""The processes that ranks run in. A sweep keeps them, warm, from one job to the next."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import util

import psutil

from launcher.jobs.job import Ending
from launcher.launch import child
from launcher.launch.forkserver import CONTEXT, fork
from launcher.launch.rank import Assignment, Failure


class RankProcess:
    def __init__(self, assignment: Assignment) -> None:
        self.number, self.resources = assignment.placement.rank, assignment.resources
        self.result: Ending | Failure | None = None
        self.pulse = CONTEXT.RawValue(child.Pulse)
        self.pipe, theirs = CONTEXT.Pipe()
        lifeline, self._lifeline = CONTEXT.Pipe(duplex=False)
        with theirs, lifeline:
            self._process = fork(child.main, theirs, lifeline, self.pulse)
        # Before multiprocessing's own exit hook, which would wait for an idle rank for ever.
        self.dismiss = util.Finalize(None, self._end, exitpriority=0)

    def begin(self, order: child.Order) -> None:
        self.result, self.pulse.beat = None, child.STARTING
        with suppress(OSError):  # `receive` says what became of it
            self.pipe.send(order)

    def receive(self) -> Ending | Failure:
        """Results come by pipe: a rank that ends without sending one has crashed."""
        with suppress(EOFError, OSError):
            result: Ending | Failure = self.pipe.recv()
            return result
        self._process.join(2)
        code = self._process.exitcode or 0
        if code >= 0:
            return Failure(f"Rank {self.number} exited with status {code}.")
        hint = " If nobody did that, the machine may have run out of memory."
        killed = f"Rank {self.number} was killed by {signal.Signals(-code).name}."
        return Failure(killed + hint * (code == -signal.SIGKILL))

    def send_signal(self, number: signal.Signals) -> None:
        if self.alive and self._process.pid:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    @property
    def suspended(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
        return False

    def _end(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._process.join()
        self._process.close()
        self.pipe.close()
        self._lifeline.close()


_idle: list[RankProcess] = []


@contextmanager
def crew_for(assignments: list[Assignment]) -> Iterator[list[RankProcess]]:
    """Yield a process for each rank: those of the sweep's last job, if it finished on the same."""
    crew, _idle[:] = list(_idle), []
    fits = [rank.resources for rank in crew] == [assignment.resources for assignment in assignments]
    try:
        if not (fits and all(rank.alive for rank in crew)):
            _dismiss(crew)
            crew.extend(RankProcess(assignment) for assignment in assignments)
        yield crew
        endings = [rank.result for rank in crew]
        finished = all(isinstance(e, Ending) and e.status == "finished" for e in endings)
        if finished and assignments[0].job.sweep:
            crew, _idle[:] = [], crew
    finally:
        _dismiss(crew)


def _dismiss(crew: list[RankProcess]) -> None:
    for rank in crew:  # all at once, so that none lives to complain of the others
        rank.send_signal(signal.SIGKILL)
    while crew:
        crew.pop().dismiss()
