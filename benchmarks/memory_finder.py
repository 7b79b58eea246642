"""A batch of 300K on the 12^4 grid, within 1 GiB: what the finder chooses, and what it then takes.

python benchmarks/memory_finder.py
"""

import subprocess
import sys
from collections.abc import Iterator

from harness import MIB, config_of, launch, print_table, trainer_of

JOB = ("env.ndim=4", "env.height=12", "schedule.batch_size=300K", "schedule.n_trajectories=300K")
LIMIT = ("hardware.memory_limit=1GiB", "hardware.micro_batch_size=auto")
ENGINES = ("torchgfn", "fast")


def worst_case(engine: str, size: int) -> int:
    """Return the peak of a real step on `size` of the longest trajectories, in a new process."""
    return int(subprocess.check_output([sys.executable, __file__, engine, str(size)]))


def measure(engine: str, size: int) -> int:
    from launcher.training.memory import cpu_probe

    with trainer_of(config_of(*JOB, f"engine={engine}")) as trainer:
        return cpu_probe(trainer.task.rehearse)(size).peak


def rows() -> Iterator[list[str]]:
    for engine in ENGINES:
        result = launch(*JOB, *LIMIT, f"engine={engine}", watch_memory=True)
        size = result.summary["micro_batch_size"]
        twice = worst_case(engine, 2 * size)
        yield [engine, f"{size:,}", f"{result.peak / MIB:.0f}", f"{twice / MIB:.0f}"]


if __name__ == "__main__":
    if sys.argv[1:]:
        print(measure(sys.argv[1], int(sys.argv[2])))
    else:
        print_table(
            ["Engine", "Micro-batch", "Peak, MiB", "Worst case at twice the size, MiB"],
            rows(),
        )
