"""Modes found on a sparse grid: on-policy training, replay and selective averaging.

python benchmarks/sparse_grid.py
"""

from collections.abc import Iterator

from harness import print_table, run_here

SEEDS = (0, 1, 2)
AGENTS = ("sync=selective", "hardware.nproc_per_node=4")
DIVERSE = ("replay=diverse", "replay.capacity=1000", "replay.draw=reward")
METHODS = {
    "On-policy": (),
    "`algorithm.epsilon=0.1`": ("algorithm.epsilon=0.1",),
    "`replay=prioritized`": ("replay=prioritized",),
    f"`{' '.join(DIVERSE)}`": DIVERSE,
    "`sync=selective`, 4 agents": AGENTS,
}


def rows() -> Iterator[list[str]]:
    for name, method in METHODS.items():
        runs = [run_here("+experiment=sparse_grid", *method, f"seed={seed}") for seed in SEEDS]
        curves = [{row["trajectories"]: row for row in run.rows} for run in runs]
        modes = [", ".join(str(c[n]["train/modes_found"]) for c in curves) for n in (4000, 16_000)]
        yield [name, *modes, ", ".join(f"{c[16_000]['eval/l1']:.2f}" for c in curves)]


if __name__ == "__main__":
    print_table(["Method", "Modes after 4K", "After 16K", "L1 after 16K"], rows())
