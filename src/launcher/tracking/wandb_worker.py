"""The process in which wandb runs. It answers the requests of `WorkerProcess`, one at a time."""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from typing import NoReturn

from launcher.control import STOP_SIGNALS
from launcher.tracking.wandb_process import EXIT_SECONDS, POLL_SECONDS, Answer


def serve(connection: Connection) -> None:
    # Imported once the watch on the parent is set, because it takes a second.
    from launcher.tracking.wandb_recorder import Recorder

    recorder = Recorder()
    with contextlib.suppress(EOFError, OSError):
        while request := connection.recv():
            method, arguments = request
            try:
                answer = getattr(recorder, method)(*arguments)
            except Exception as error:
                answer = Answer(error=str(error).strip().rstrip(".") or type(error).__name__)
            connection.send(answer)
    recorder.shut_down()


def exit_after(parent: int, scratch: str) -> None:
    """Give `serve` a moment to close the run of a killed parent, then exit whatever it does."""
    while os.getppid() == parent:
        time.sleep(POLL_SECONDS)
    time.sleep(EXIT_SECONDS)
    exit_now(scratch)


def exit_now(scratch: str) -> NoReturn:
    """Skip wandb's exit hooks, which would wait for the server without limit."""
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def main() -> None:
    descriptor, parent, scratch = sys.argv[1:]
    # Slurm signals every process of a job. The parent decides when this one ends.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=exit_after, args=(int(parent), scratch), daemon=True).start()
    try:
        serve(Connection(int(descriptor)))
    finally:
        exit_now(scratch)


if __name__ == "__main__":
    main()
