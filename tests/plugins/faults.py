"""A reward that goes wrong on cue. The cues are files in the folder that $FAULTS names.

They are no part of the config, so a job with faults is the same job as one without.
"""

import ctypes
import inspect
import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import torch


def _raise():
    raise RuntimeError("the oracle is down")


def _deadlock():
    """Wait in native code that holds the interpreter's lock and returns for no signal."""
    libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_mutex_init(mutex, None)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


ACTIONS = {
    "raise": _raise,
    "exit": lambda: os._exit(7),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "suspend": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "sleep": lambda: time.sleep(600),
    "deadlock": _deadlock,
}


def reward(points, job=0):
    """`job` tells the jobs of a sweep apart."""
    if (trainer := _trainer()) and "FAULTS" in os.environ:
        for path in Path(os.environ["FAULTS"]).glob("*.cue"):
            with suppress(FileNotFoundError):
                _follow(path, job, trainer.ranks.rank, trainer.progress.iteration + 1)
    return -0.3 * (points.double() - 2).square().sum(dim=1)


def _follow(path, job, rank, iteration):
    cue = json.loads(path.read_text())
    if iteration < cue["iteration"] or cue["rank"] not in (None, rank) or cue["job"] != job:
        return
    mark = path.with_suffix(f".{os.getpid()}")
    facts = {"pid": os.getpid(), "threads": torch.get_num_threads(), "time": time.time()}
    mark.write_text(json.dumps(facts))
    mark.replace(path.with_suffix(".met"))
    if cue["once"]:
        path.unlink()
    if cue["action"] == "crawl":
        time.sleep(cue["seconds"])
    else:
        ACTIONS[cue["action"]]()


def _trainer():
    """Find the trainer that called, if one did: trial steps and evaluations meet no faults."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "iterate":
        frame = frame.f_back
    return frame and frame.f_locals["self"]
