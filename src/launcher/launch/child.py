"""A rank that the launcher started, in a process forked from the fork server."""

import os
import signal
import sys
import time
from contextlib import suppress
from ctypes import Structure, c_double, c_int
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

from launcher.control import STOP_SIGNALS, Control
from launcher.launch.orphans import die_with
from launcher.launch.rank import Assignment, Failure, run_rank
from launcher.tracking.console import speaking

STARTING, RESTING = 0.0, -1.0  # in place of a heartbeat, when the rank owes none


class Pulse(Structure):
    """In memory that the launcher shares: the rank's last heartbeat, and any signal it has had."""

    _fields_ = (("beat", c_double), ("stop", c_int))


class Order(NamedTuple):
    """A job to run. The fork server still has the surroundings of the first job that it served."""

    assignment: Assignment
    store_path: str
    environment: dict[str, str]
    directory: str
    quiet: bool


def main(launcher: Connection, lifeline: Connection, pulse: Pulse) -> None:
    """Carry out orders until one fails, or the launcher has no more."""
    die_with(lifeline)

    def beat(working: bool) -> None:
        pulse.beat = time.monotonic() if working else RESTING

    def report(result: object) -> None:
        with suppress(OSError):
            sys.stdout.flush()  # the launcher may end this process as soon as it has the result
        launcher.send(result)

    control = Control(on_beat=beat, on_stop=partial(setattr, pulse, "stop"))
    control.listen()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    import torch.distributed as dist

    with suppress(EOFError, ConnectionError):
        while True:
            assignment, store_path, environment, directory, quiet = launcher.recv()
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(directory)
            with speaking(leader=assignment.placement.rank == 0 and not quiet):
                store = dist.FileStore(store_path, assignment.placement.world_size)
                result = run_rank(assignment, store, control, report)
                del store
            if isinstance(result, Failure):
                break
            report(result)
    os._exit(0)  # nothing is left to tidy, and torch takes a second to unload
