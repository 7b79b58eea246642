"""How the fast engine scales: with ranks, threads, batch size and trajectory length.

    python benchmarks/scaling.py

Every figure is a ratio within this run, from cases that take turns.
"""

import math
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from harness import MIB, Result, config_of, launch, print_table, scratch, trainer_of

TURNS = 5
JOB = "+experiment=hypergrid"
WARM_UP, WARM_UP_BATCH, TIMED = 300, 256, 20
FROZEN = ("algorithm.lr=0", "schedule.n_trajectories=1B")
GRADIENT_BYTES = 4 * 89_000  # of the 2x256 MLP on that grid
LINK_BYTES_PER_SECOND = 10e9 / 8


def warmed_up(folder: Path) -> Path:
    """An untrained policy stays near the origin, where a larger batch adds few states."""
    grid = ("env.ndim=4", "env.height=20", "schedule.lr_decay=constant", "log.every=5")
    rarely = ("eval.every=1B", "eval.max_states=0", "eval.n_samples=1")
    quiet = ("wandb.mode=disabled", "log.report=false")
    size = (
        f"schedule.batch_size={WARM_UP_BATCH}",
        f"schedule.n_trajectories={WARM_UP * WARM_UP_BATCH}",
    )
    launch(*grid, *rarely, *quiet, *size, folder=folder)
    return folder


def go_on(run: Path, batch: int, *layout: str, cores: int = 1) -> Result:
    """Resume a copy of the run, so that every layout starts from the same policy."""
    budget = WARM_UP * WARM_UP_BATCH + (TIMED + 10) * batch
    size = (f"schedule.batch_size={batch}", f"schedule.n_trajectories={budget}", "algorithm.lr=0")
    with scratch() as folder:
        shutil.copytree(run, folder, dirs_exist_ok=True)
        return launch(f"resume={folder}", *size, *layout, folder=folder, cores=cores)


def seconds(result: Result) -> float:
    return result.window(WARM_UP + 5, WARM_UP + 5 + TIMED)[0]


def ranks_and_threads(run: Path) -> Iterator[list[str]]:
    """A pair goes at the pace of its slower core, so a machine's other tenants slow it more."""
    layouts = {"2 ranks": "hardware.nproc_per_node=2", "2 threads": "hardware.threads=2"}
    turns = [
        [go_on(run, 1024), *(go_on(run, 1024, layout, cores=2) for layout in layouts.values())]
        for _ in range(3 * TURNS)
    ]
    one, *pairs = ([seconds(result) for result in side] for side in zip(*turns, strict=True))
    for name, two in zip(layouts, pairs, strict=True):
        ratios = [a / b for a, b in zip(one, two, strict=True)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        yield [
            f"{name} on two cores",
            f"{median(ratios):.2f}",
            spread,
            f"{min(one) / min(two):.2f}",
        ]


def projection(run: Path) -> Iterator[list[str]]:
    """Measure one rank's compute at each share, and one all-reduce between two ranks."""
    compute = {
        ranks: median(seconds(go_on(run, 1024 // ranks)) for _ in range(3))
        for ranks in (1, 8, 32, 256)
    }
    pair = go_on(run, 2, "hardware.nproc_per_node=2", cores=2)
    message = median(row["time/communication"] for row in pair.rows[-5:])
    print(f"\nOne all-reduce between two ranks: {message * 1e3:.2f} ms")
    for ranks in (8, 32, 256):
        # Recursive halving: log2(ranks) such exchanges, and the gradient twice over the link.
        exchange = math.log2(ranks) * message + 2 * GRADIENT_BYTES / LINK_BYTES_PER_SECOND
        speed_up = compute[1] / (compute[ranks] + exchange)
        yield [
            str(ranks),
            f"{compute[ranks] * 1e3:.1f}",
            f"{exchange * 1e3:.1f}",
            f"{speed_up:.1f}",
        ]


def growth() -> Iterator[list[str]]:
    """Take steps on trajectories that cross the whole grid, so that their length is fixed."""
    from launcher.training.memory import cpu_probe

    # The grid's height, the batch, and the steps that make a turn as long as the others.
    cases = {
        "20^4, batch 64": (20, 64, 10),
        "Ten times the batch": (20, 640, 1),
        "Ten times the length (191^4)": (191, 64, 1),
    }
    with ExitStack() as stack:
        walkers, memory = [], []
        for height, batch, steps in cases.values():
            size = (f"env.height={height}", f"schedule.batch_size={batch}")
            trainer = stack.enter_context(trainer_of(config_of("env.ndim=4", *size, *FROZEN)))
            trainer.task.model.pf.module.last_layer.bias.data[-1] = -50
            probe = cpu_probe(partial(_seconds_per_state, trainer))
            idle, busy = probe(0), probe(2)
            memory.append(busy.peak - idle.peak)
            walkers.append((trainer, steps))
        turns = [[_seconds_per_state(*walker) for walker in walkers] for _ in range(3 * TURNS)]
    for column, name in enumerate(cases):
        ratio = median(turn[column] / turn[0] for turn in turns)
        yield [name, f"{ratio:.2f}", f"{memory[column] / MIB:.1f}"]


def _seconds_per_state(trainer: Any, steps: int) -> float:
    start, before = time.perf_counter(), trainer.progress.env_steps
    for _ in range(steps):
        trainer.iterate(None, False)
    return (time.perf_counter() - start) / max(1, trainer.progress.env_steps - before)


def whole_command() -> Iterator[list[str]]:
    turns = [
        [launch(JOB, f"engine={engine}", cores=1).seconds for engine in ("auto", "torchgfn")]
        for _ in range(TURNS)
    ]
    fast, reference = map(median, zip(*turns, strict=True))
    yield [f"{fast:.1f}", f"{reference:.1f}", f"{median(a / b for a, b in turns):.2f}"]


if __name__ == "__main__":
    with scratch() as folder:
        run = warmed_up(folder)
        header = ["Times one rank on one core", "Median", "Range", "Fastest against fastest"]
        print_table(header, ranks_and_threads(run))
        header = ["Ranks", "Compute, ms", "Exchange, ms", "Projected speed-up"]
        print_table(header, list(projection(run)))
    print_table(["Case", "Time per state", "Memory of a step, MiB"], growth())
    print_table(["Main job, s", "With engine=torchgfn, s", "Ratio"], whole_command())
