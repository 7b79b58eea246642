"""The final `eval/return` of the PPO experiments over several seeds, against their targets.

    python benchmarks/ppo_returns.py [cartpole acrobot pendulum] [--seeds 5]

The runs take turns on one core. The exit status is 1 if a median misses its target.
"""

import argparse
import sys
import tempfile
import time
from statistics import median

import launcher

TARGETS = {"cartpole": 475, "acrobot": -100, "pendulum": -300}
QUIET = ("wandb.mode=disabled", "log.report=false", "hardware=cpu", "hardware.threads=1")


def train(experiment: str, seed: int) -> tuple[float, int, float]:
    """Return the final score, the environment steps taken, and the CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        overrides = (f"+experiment={experiment}", f"seed={seed}", f"hydra.run.dir={folder}")
        summary = launcher.run(*overrides, *QUIET, quiet=True)
    return summary["metrics"]["eval/return"], summary["env_steps"], time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiments", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.experiments) - set(TARGETS):
        parser.error(f"no target for {', '.join(unknown)}: choose from {', '.join(TARGETS)}")

    print("| Experiment | Steps | Target | Median | Each seed | CPU seconds a run |")
    print("| --- " * 6 + "|")
    missed = False
    for name in options.experiments:
        runs = [train(name, seed) for seed in range(options.seeds)]
        returns, steps, seconds = zip(*runs, strict=True)
        each = ", ".join(f"{value:.0f}" for value in returns)
        print(
            f"| `{name}` | {median(steps) / 1000:.0f}K | {TARGETS[name]} | {median(returns):.1f} "
            f"| {each} | {median(seconds):.0f} |",
            flush=True,
        )
        missed |= median(returns) < TARGETS[name]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
