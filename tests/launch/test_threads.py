"""gloo's threads must not push a rank off its core, and the rank's own scheduling is untouched."""

import os
from pathlib import Path

from support.agents import on_ranks


def policies(ranks):
    ranks.trainers.barrier()
    threads = Path("/proc/self/task").iterdir()
    gloo = [int(thread.name) for thread in threads if "gloo" in (thread / "comm").read_text()]
    return os.sched_getscheduler(0), {os.sched_getscheduler(thread) for thread in gloo}


def test_only_gloos_threads_wait_for_a_core():
    assert on_ranks(policies, 2, 1, 0) == [(os.SCHED_OTHER, {os.SCHED_BATCH})] * 2
