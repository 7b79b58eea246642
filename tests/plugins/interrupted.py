"""Rewards that count their calls, or kill a rank, as files in the working directory ask."""

import os
import signal
from pathlib import Path

import torch.distributed as dist

_calls = 0


def counting(points):
    with Path("calls").open("a") as file:
        file.write(f"{len(points)}\n")
    return points.sum(dim=1) / 4


def killed_once(points):
    """On rank 1's eighth batch: `kill` kills that rank, and `kill-buffer` the last one."""
    global _calls
    _calls += 1
    if dist.is_initialized() and dist.get_rank() == 1 and _calls == 8:
        if Path("kill").exists():
            Path("kill").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if Path("kill-buffer").exists():
            import psutil

            siblings = psutil.Process().parent().children()
            max(siblings, key=lambda rank: (rank.create_time(), rank.pid)).kill()
    return points.sum(dim=1) / 4
