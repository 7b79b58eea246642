"""The command line in a process of its own, forked from one that has imported everything.

That saves each launch the import of torch, twice over: the launcher's fork server is forked too.
The process tree, the signals and the exit status are those of `python -m launcher`.
"""

import os
import signal
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import Pipe, util
from pathlib import Path

import psutil

from launcher.control import STOP_SIGNALS
from launcher.launch.forkserver import fork

_PATIENCE = 180


class Launch:
    def __init__(self, arguments, environment):
        self._log = Path(f"launch-{time.monotonic_ns()}.log").absolute()
        self._log.touch()
        self._status = None
        environment = {**os.environ, **environment}
        self.pid = _ask(_start, list(map(str, arguments)), environment, Path.cwd(), self._log)

    @property
    def output(self):
        return self._log.read_text()

    def poll(self):
        if self._status is None:
            self._status = _ask(_poll, self.pid)
        return self._status

    def wait(self):
        deadline = time.monotonic() + _PATIENCE
        while self.poll() is None:
            assert time.monotonic() < deadline, f"the launcher has not ended:\n{self.output}"
            time.sleep(0.02)
        return self._status

    def expect(self, status):
        """Wait for this exit status, and return the output."""
        assert self.wait() == status, f"exit status {self._status}:\n{self.output}"
        return self.output

    def family(self):
        """Return the launcher and all its descendants."""
        launcher = psutil.Process(self.pid)
        return [launcher, *launcher.children(recursive=True)]


@contextmanager
def launched(*arguments, **environment):
    """Start the command in a process group of its own, and leave nothing of it behind."""
    launch = Launch(arguments, environment)
    try:
        yield launch
    finally:
        if launch.poll() is None:
            kill(launch.family())
            launch.wait()


def run(*arguments, status=0, **environment):
    """Run the command to its end, which must have this status, and return its output."""
    with launched(*arguments, **environment) as launch:
        return launch.expect(status)


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def survivors(processes, seconds=10):
    """Return the command lines of the processes that have not ended in time, and end them."""

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + seconds
    while (processes := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    commands = [process.cmdline() for process in processes]
    kill(processes)
    return commands


@cache
def _server():
    ours, theirs = Pipe()
    with theirs:
        fork(_serve, theirs)
    util.Finalize(None, ours.close, exitpriority=0)
    return ours


def _ask(function, *arguments):
    _server().send((function, arguments))
    return _server().recv()


def _serve(connection):
    import launcher.entry.cli
    import launcher.entry.sweep
    import launcher.launch.joined  # noqa: F401
    from launcher.config.compose import Loader

    Loader()  # Hydra looks for its plug-ins once
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = connection.recv()
            connection.send(function(*arguments))


def _poll(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _start(arguments, environment, directory, log):
    def main():
        from launcher.entry.cli import run_command_line

        os.setsid()
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(directory)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        spawn = util.spawnv_passfds
        util.spawnv_passfds = lambda path, args, fds: (
            _fork_the_fork_server(args[-1], fds)
            if "multiprocessing.forkserver" in args[-1]
            else spawn(path, args, fds)
        )
        status = run_command_line(arguments)
        threading._shutdown()  # what an interpreter does on its way out, in its order
        util._exit_function()
        return status

    return _in_child(main)


def _fork_the_fork_server(code, kept):
    def main():
        for number in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, *kept}:  # noqa: PTH208
            with suppress(OSError):
                os.close(number)
        with suppress(SystemExit):
            exec(code, {})
        return 0

    return _in_child(main)


def _in_child(main):
    if pid := os.fork():
        return pid
    status = 70
    try:
        status = main()
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
