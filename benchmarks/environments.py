"""Each GFlowNet experiment's error before and after training, on one core.

    python benchmarks/environments.py [EXPERIMENT ...] [--seeds 0 1 2]

It prints the table of docs/environments.md. It fails unless each enumerable experiment at least
halves its L1, and each continuous one comes within 0.1 of its true log Z.
"""

import argparse
import sys
import tempfile
import time
from statistics import median
from typing import Any

import launcher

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
COMMON = ("hardware=cpu", "hardware.threads=1", "wandb.mode=disabled", "log.report=false")
UNTRAINED = ("schedule.n_trajectories=1", "algorithm.lr=0", "algorithm.lr_log_z=0")
LOG_Z_TOLERANCE = 0.1


def run(*overrides: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return launcher.run(*COMMON, f"hydra.run.dir={folder}/run", *overrides, quiet=True)


def measure(experiment: str, seeds: list[int]) -> bool:
    """Print the worst seed's errors and the median time, and return whether all met the target."""
    befores, afters, seconds = [], [], []
    for seed in seeds:
        overrides = (f"+experiment={experiment}", f"seed={seed}")
        befores.append(run(*overrides, *UNTRAINED)["metrics"])
        start = time.process_time()
        summary = run(*overrides)
        seconds.append(time.process_time() - start)
        afters.append(summary["metrics"])

    log_z_error = max(after["eval/log_z_error"] for after in afters)
    if "eval/l1" in afters[0]:
        pairs = [(a["eval/l1"], b["eval/l1"]) for a, b in zip(afters, befores, strict=True)]
        after, before = max(pairs, key=lambda pair: pair[0] / pair[1])
        met, l1 = after <= before / 2, f"{before:.2f} | {after:.3f}"
    else:
        met, l1 = log_z_error <= LOG_Z_TOLERANCE, "| "
    print(
        f"| `{experiment}` | {summary['trajectories']:,} | {l1} | {log_z_error:.3f} | "
        f"{median(seconds):.0f} |{'' if met else ' missed'}",
        flush=True,
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=EXPERIMENTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    print("| `+experiment=` | Trajectories | L1 before | L1 after | log Z error | CPU seconds |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    met = [measure(experiment, arguments.seeds) for experiment in arguments.experiments]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
