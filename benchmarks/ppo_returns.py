"""The final `eval/return` of the PPO experiments over several seeds, against their targets.

    python benchmarks/ppo_returns.py [cartpole acrobot pendulum] [--seeds 5]

The runs take turns on one core. The exit status is 1 if a median misses its target.
"""

import argparse
import sys
from statistics import median

from harness import MISSED, print_table, run_here

TARGETS = {"cartpole": 475, "acrobot": -100, "pendulum": -300}


def measure(experiment: str, seeds: int) -> list[str]:
    runs = [run_here(f"+experiment={experiment}", f"seed={seed}") for seed in range(seeds)]
    returns = [run.summary["metrics"]["eval/return"] for run in runs]
    return [
        f"`{experiment}`{MISSED if median(returns) < TARGETS[experiment] else ''}",
        f"{median(run.summary['env_steps'] for run in runs) / 1000:.0f}K",
        str(TARGETS[experiment]),
        f"{median(returns):.1f}",
        ", ".join(f"{value:.0f}" for value in returns),
        f"{median(run.seconds for run in runs):.0f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiments", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.experiments) - set(TARGETS):
        parser.error(f"no target for {', '.join(unknown)}: choose from {', '.join(TARGETS)}")

    header = ["Experiment", "Steps", "Target", "Median", "Each seed", "CPU seconds a run"]
    rows = print_table(header, (measure(name, options.seeds) for name in options.experiments))
    return any(row[0].endswith(MISSED) for row in rows)


if __name__ == "__main__":
    sys.exit(main())
