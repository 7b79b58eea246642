"""Each GFlowNet experiment's error before and after training, on one core.

    python benchmarks/environments.py [EXPERIMENT ...] [--seeds 0 1 2]

It prints the table of docs/environments.md. It fails unless each enumerable experiment at least
halves its L1, and each continuous one comes within 0.1 of its true log Z.
"""

import argparse
import sys
from statistics import median

from harness import MISSED, print_table, run_here

EXPERIMENTS = (
    "hypergrid",
    "conditional_hypergrid",
    "sequence",
    "sequence_transformer",
    "bit_sequence",
    "bit_sequence_any_order",
    "ising",
    "set_addition",
    "binary_tree",
    "graph",
    "bayesian_structure",
    "box",
    "line",
)
UNTRAINED = ("schedule.n_trajectories=1", "algorithm.lr=0", "algorithm.lr_log_z=0")
LOG_Z_TOLERANCE = 0.1


def measure(experiment: str, seeds: list[int]) -> list[str]:
    """Return the worst seed's errors and the median time, and whether all met the target."""
    jobs = [(f"+experiment={experiment}", f"seed={seed}") for seed in seeds]
    befores = [run_here(*job, *UNTRAINED).summary["metrics"] for job in jobs]
    runs = [run_here(*job) for job in jobs]
    afters = [run.summary["metrics"] for run in runs]

    log_z_error = max(after["eval/log_z_error"] for after in afters)
    if "eval/l1" in afters[0]:
        pairs = [(a["eval/l1"], b["eval/l1"]) for a, b in zip(afters, befores, strict=True)]
        after, before = max(pairs, key=lambda pair: pair[0] / pair[1])
        met, l1 = after <= before / 2, [f"{before:.2f}", f"{after:.3f}"]
    else:
        met, l1 = log_z_error <= LOG_Z_TOLERANCE, ["", ""]
    return [
        f"`{experiment}`{'' if met else MISSED}",
        f"{runs[0].summary['trajectories']:,}",
        *l1,
        f"{log_z_error:.3f}",
        f"{median(run.seconds for run in runs):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=EXPERIMENTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    header = [
        "`+experiment=`",
        "Trajectories",
        "L1 before",
        "L1 after",
        "log Z error",
        "CPU seconds",
    ]
    rows = print_table(header, (measure(name, arguments.seeds) for name in arguments.experiments))
    sys.exit(any(row[0].endswith(MISSED) for row in rows))


if __name__ == "__main__":
    main()
