"""A batch of 300K on the 12^4 grid, within 1 GiB: what the finder chooses, and what it then takes.

python benchmarks/memory_finder.py
"""

import subprocess
import sys
from collections.abc import Iterator

from harness import MIB, launch, print_table

JOB = ("env.ndim=4", "env.height=12", "schedule.batch_size=300K", "schedule.n_trajectories=300K")
LIMIT = ("hardware.memory_limit=1GiB", "hardware.micro_batch_size=auto")


CASES = {engine: (f"engine={engine}",) for engine in ("torchgfn", "fast")}


def worst_case(case: str, size: int) -> int:
    """Return the peak of a real step on `size` of the longest trajectories, in a new process."""
    return int(subprocess.check_output([sys.executable, __file__, case, str(size)]))


def measure(case: str, size: int) -> int:
    from launcher.config.compose import to_config
    from launcher.distributed.ranks import Ranks
    from launcher.entry.command import Command
    from launcher.jobs.assembly import build_task
    from launcher.training.memory import cpu_probe

    config, _ = to_config(Command((*JOB, *CASES[case])).compose())
    return cpu_probe(build_task(config, Ranks()).rehearse)(size).peak


def rows() -> Iterator[list[str]]:
    for case in CASES:
        result = launch(*JOB, *LIMIT, *CASES[case], watch_memory=True)
        size = result.summary["micro_batch_size"]
        twice = worst_case(case, 2 * size)
        yield [case, f"{size:,}", f"{result.peak / MIB:.0f}", f"{twice / MIB:.0f}"]


if __name__ == "__main__":
    if sys.argv[1:]:
        print(measure(sys.argv[1], int(sys.argv[2])))
    else:
        print_table(
            ["Engine", "Micro-batch", "Peak, MiB", "Worst case at twice the size, MiB"],
            rows(),
        )
