"""One trainer and one buffer rank: the trainer's waiting, and the buffer's memory over a long run.

python benchmarks/buffer_rank.py
"""

import subprocess
import sys
import time

import psutil
from harness import COMMAND, MIB, print_table, scratch

from launcher.tracking.metrics_file import read_metrics

USUAL = 32_000
JOB = ("replay=fifo", "replay.num_remote_buffers=1", "hardware.nproc_per_node=2")


def buffer_memory(launcher: psutil.Popen) -> int:
    """The ranks are the fork server's children, and the buffer rank is forked last."""
    ranks = [rank for helper in launcher.children() for rank in helper.children()]
    return max(ranks, key=lambda rank: (rank.create_time(), rank.pid)).memory_info().rss


def main() -> None:
    with scratch() as folder:
        # The last tenth is there so that the job still runs when it is measured.
        job = (*JOB, f"schedule.n_trajectories={11 * USUAL}", f"hydra.run.dir={folder}")
        launcher = psutil.Popen([*COMMAND, *job], stdout=subprocess.DEVNULL)
        memory = {}
        for length in (USUAL, 10 * USUAL):
            while not any(row["trajectories"] >= length for row in read_metrics(folder)):
                if launcher.poll() is not None:
                    sys.exit("The job ended early.")
                time.sleep(0.5)
            memory[length] = buffer_memory(launcher)
        launcher.wait()
        rows = read_metrics(folder)

    waiting = rows[-1]["time/replay_wait"] / rows[-1]["time/elapsed"]
    talking = sum(row["time/communication"] for row in rows) * rows[0]["iteration"]
    figures = [
        ["Trainer's time waiting for replies", f"{waiting:.1%}"],
        ["With packing and sending too", f"{talking / rows[-1]['time/elapsed']:.1%}"],
        *([f"Buffer rank after {n:,}", f"{size / MIB:.1f} MiB"] for n, size in memory.items()),
    ]
    print_table(["Measure", "Value"], figures)


if __name__ == "__main__":
    main()
