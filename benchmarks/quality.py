"""What the main jobs learn, and the memory that a rank takes for it.

python benchmarks/quality.py [OVERRIDE ...]
"""

import sys
from collections.abc import Iterator

from harness import MIB, SIX6, SIX6_ENV, launch, print_table

GRID = "+experiment=hypergrid"
SERVED = ("hardware.nproc_per_node=3", "replay=fifo", "replay.num_remote_buffers=1")
JOBS = {
    "8^2 grid, 1 rank": (GRID,),
    "8^2 grid, 2 ranks": (GRID, "hardware.nproc_per_node=2"),
    "8^2 grid, 2 trainers and a buffer rank": (GRID, *SERVED),
    "The same, with `sync=average`": (GRID, *SERVED, "sync=average"),
    "8^4 grid, 64K trajectories": (GRID, "env.ndim=4", "schedule.n_trajectories=64K"),
    **({"SIX6 table": ("+experiment=sequence", *SIX6_ENV)} if SIX6.exists() else {}),
}


def rows() -> Iterator[list[str]]:
    for name, job in JOBS.items():
        result = launch(*job, *sys.argv[1:], watch_memory=True)
        metrics = result.summary["metrics"]
        figures = [f"{metrics[f'eval/{key}']:.4f}" for key in ("l1", "log_z_error", "mean_reward")]
        yield [name, *figures, f"{result.peak / MIB:.0f}"]


if __name__ == "__main__":
    print_table(["Job", "L1", "log Z error", "Mean reward", "Peak of a rank, MiB"], rows())
