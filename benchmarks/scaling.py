"""How the fast engine scales: with ranks, threads, batch size and trajectory length.

    python benchmarks/scaling.py

Every figure is a ratio within this run: the median of three turns.
"""

import math
from collections.abc import Iterator
from statistics import median

from harness import MIB, Result, launch, print_table

TURNS = 3
BASE = ("schedule.lr_decay=constant", "eval.every=1B", "eval.max_states=0", "eval.n_samples=1")
QUIET = ("wandb.mode=disabled", "log.report=false", "log.every=10")
GRID = ("env.ndim=4", "env.height=20")
GRADIENT_BYTES = 4 * 89_000  # of the 2x256 MLP on that grid
LINK_BYTES_PER_SECOND = 10e9 / 8


def iterations(count: int, batch: int) -> tuple[str, ...]:
    return f"schedule.batch_size={batch}", f"schedule.n_trajectories={batch * (count + 10)}"


def phase(result: Result, name: str, first: int = 20) -> float:
    return median(row[f"time/{name}"] for row in result.rows[:-1] if row["iteration"] > first)


def ranks_and_threads() -> Iterator[list[str]]:
    job = (*BASE, *QUIET, *GRID, *iterations(100, 1024))
    layouts = {"2 ranks": "hardware.nproc_per_node=2", "2 threads": "hardware.threads=2"}
    turns = [
        [launch(*job, cores=1), *(launch(*job, layout, cores=2) for layout in layouts.values())]
        for _ in range(TURNS)
    ]
    for column, name in enumerate(layouts, start=1):
        ratios = [turn[0].window(40, 100)[0] / turn[column].window(40, 100)[0] for turn in turns]
        yield [f"{name} on two cores", f"{median(ratios):.2f}"]


def projection() -> Iterator[list[str]]:
    """Measure one rank's compute at each share, and one all-reduce between two ranks."""
    compute = {}
    for ranks in (1, 8, 32, 256):
        count = 60 if ranks == 1 else 300
        result = launch(*BASE, *QUIET, *GRID, *iterations(count, 1024 // ranks), cores=1)
        seconds, length = result.window(count - 20, count)
        compute[ranks] = seconds / length  # per step, since the runs have trained differently
    pair = launch(*BASE, *QUIET, *GRID, *iterations(300, 2), "hardware.nproc_per_node=2", cores=2)
    message = phase(pair, "communication")
    print(f"\nOne all-reduce between two ranks: {message * 1e3:.2f} ms")
    length = 38  # of a trajectory from the trained policy
    for ranks in (8, 32, 256):
        # Recursive halving: log2(ranks) such exchanges, and the gradient twice over the link.
        exchange = math.log2(ranks) * message + 2 * GRADIENT_BYTES / LINK_BYTES_PER_SECOND
        total = compute[ranks] * length + exchange
        speed_up = compute[1] * length / total
        yield [
            str(ranks),
            f"{compute[ranks] * length * 1e3:.1f}",
            f"{exchange * 1e3:.1f}",
            f"{speed_up:.1f}",
        ]


def growth() -> Iterator[list[str]]:
    """Time a step on trajectories that cross the whole grid, so that their length is fixed."""
    cases = {"20^4, batch 64": (20, 64), "batch 640": (20, 640), "191^4: length x 10": (191, 64)}
    turns = [[_step_cost(*case) for case in cases.values()] for _ in range(TURNS)]
    for column, name in enumerate(cases):
        ratio = median(turn[column][0] / turn[0][0] for turn in turns)
        yield [name, f"{ratio:.2f}", f"{median(turn[column][1] for turn in turns) / MIB:.0f}"]


def _step_cost(height: int, batch: int) -> tuple[float, int]:
    """Return the seconds for each state visited, and the memory that the step adds."""
    from launcher.config.compose import to_config
    from launcher.distributed.ranks import Ranks
    from launcher.entry.command import Command
    from launcher.jobs.assembly import build_task, job_context
    from launcher.training.memory import cpu_probe
    from launcher.training.trainer import Trainer

    frozen = (f"env.height={height}", f"schedule.batch_size={batch}", "algorithm.lr=0")
    config, _ = to_config(Command(("env.ndim=4", *frozen)).compose())
    with job_context(config, threads=1):
        trainer = Trainer(config, Ranks(), build_task(config, Ranks()), None)
        trainer.task.model.pf.module.last_layer.bias.data[-1] = -50
        probe = cpu_probe(lambda steps: [trainer.iterate(None, False) for _ in range(steps)])
        idle, busy = probe(0), probe(2)
        before = trainer.progress.env_steps
        seconds = probe(10).seconds
    return seconds / (trainer.progress.env_steps - before), busy.peak - idle.peak


def whole_command() -> Iterator[list[str]]:
    turns = [
        [launch("+experiment=hypergrid", f"engine={e}").seconds for e in ("auto", "torchgfn")]
        for _ in range(TURNS)
    ]
    fast, reference = map(median, zip(*turns, strict=True))
    yield [f"{fast:.1f}", f"{reference:.1f}", f"{median(a / b for a, b in turns):.2f}"]


if __name__ == "__main__":
    print_table(["20^4 grid, batch 1024", "Times one rank on one core"], ranks_and_threads())
    print_table(["Ranks", "Compute, ms", "Exchange, ms", "Projected speed-up"], list(projection()))
    print_table(["Case", "Time per state", "Memory of a step, MiB"], growth())
    print_table(["Main job, s", "With engine=torchgfn, s", "Ratio"], whole_command())
