"""Sampling jobs: their rate beside torchgfn's sampler, and their memory at ten times the size.

python benchmarks/sampling.py
"""

import os
import time
from pathlib import Path
from statistics import median

from harness import CORES, MIB, launch, print_table, scratch

import launcher

TURNS, OBJECTS = 3, 3_000_000


def torchgfn_rate(run: launcher.Run) -> float:
    """Return objects a second at the best of several batch sizes, with nothing written."""
    import torch
    from gfn.gym import HyperGrid

    torch.set_num_threads(1)
    env, rates = HyperGrid(run.config.env.ndim, run.config.env.height), []
    for batch in (256, 1024, 4096, 16384):
        start = time.perf_counter()
        with torch.no_grad():
            for _ in range(max(1, 8192 // batch)):
                run.model.sample_terminating_states(env, batch)
        rates.append(max(batch, 8192) / (time.perf_counter() - start))
    return max(rates)


def trained(folder: Path, height: int, trajectories: str) -> str:
    grid = ("env.ndim=4", f"env.height={height}", f"schedule.n_trajectories={trajectories}")
    launch(*grid, "eval.every=1B", "wandb.mode=disabled", folder=folder)
    return f"run={folder}"


def main() -> None:
    with scratch() as folder:
        small, large = trained(folder / "8", 8, "64K"), trained(folder / "20", 20, "16K")
        os.sched_setaffinity(0, CORES[-1:])
        turns = []
        for _ in range(TURNS):
            job = launch("mode=sample", small, f"sample.n={OBJECTS}", cores=1)
            ours = job.rows[-1]["time/trajectories_per_second"]
            turns.append((ours, OBJECTS / job.seconds, torchgfn_rate(launcher.load(folder / "8"))))
        rates = [f"{median(side):,.0f}" for side in zip(*turns, strict=True)]
        ratios = [f"{median(turn[side] / turn[2] for turn in turns):.0f}" for side in (0, 1)]
        rows = [
            ["Drawing and writing", rates[0], ratios[0]],
            ["The whole command, for 3M", rates[1], ratios[1]],
            ["torchgfn's sampler", rates[2], 1],
        ]
        print_table(["8^4 grid, one core", "Objects a second", "Times torchgfn"], rows)

        peaks = {
            n: launch("mode=sample", large, f"sample.n={n}", watch_memory=True).peak
            for n in ("300K", "3M")
        }
        rows = [[n, f"{p / MIB:.0f}", f"{p / peaks['300K']:.2f}"] for n, p in peaks.items()]
        print_table(["20^4 grid, objects", "Peak memory, MiB", "Ratio"], rows)


if __name__ == "__main__":
    main()
