"""A rank that the launcher started, in a process forked from the fork server."""

import os
import signal
import sys
import threading
import time
from collections.abc import MutableSequence
from contextlib import suppress
from multiprocessing.connection import Connection

from launcher.control import STOP_SIGNALS, Control
from launcher.jobs.job import Ending
from launcher.launch.rank import Assignment, run_rank
from launcher.tracking.console import speaking

RESTING = -1.0  # in place of a heartbeat: the rank is winding down, and owes none


def main(
    assignment: Assignment,
    store_path: str,
    launcher: Connection,
    heartbeats: MutableSequence[float],
    environment: dict[str, str],
    outputs: tuple[Connection, ...],
) -> None:
    import torch.distributed as dist

    # The fork server still has the environment and the outputs of the first job that it served.
    os.environ.clear()
    os.environ.update(environment)
    for number, output in enumerate(outputs, start=1):
        os.dup2(output.fileno(), number)
    placement = assignment.placement

    def beat(working: bool) -> None:
        heartbeats[placement.rank] = time.monotonic() if working else RESTING

    control = Control(assignment.job.config.hardware.timeout, beat)
    threading.Thread(target=_follow, args=(launcher, control), daemon=True).start()
    # The launcher alone counts Ctrl-Cs: a rank hears each from the terminal as well.
    with control.listening(impatient=False), speaking(leader=placement.rank == 0):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        store = dist.FileStore(store_path, placement.world_size)
        result = run_rank(assignment, store, control, report=launcher.send)
        if isinstance(result, Ending):
            launcher.send(result)
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(0)  # nothing is left to tidy, and torch takes a second to unload


def _follow(launcher: Connection, control: Control) -> None:
    """Take on the signals that the launcher gets, and die when it does."""
    with suppress(EOFError, OSError):
        while True:
            stop = signal.Signals(launcher.recv())
            control.stop = control.stop or stop
    os._exit(1)
