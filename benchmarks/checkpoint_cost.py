"""The share of the default run's time that goes into checkpoints.

    python benchmarks/checkpoint_cost.py [OVERRIDE ...]

It runs the job in this process, and times gathering the state, syncing the metrics and writing.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import launcher
from launcher.jobs import outputs
from launcher.tracking.metrics_file import MetricsFile
from launcher.training.trainer import Trainer


def timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - began)
        return result

    return call


def main() -> None:
    steps = [(Trainer, "state_dict"), (MetricsFile, "sync"), (outputs, "save_checkpoint")]
    seconds: list[float] = []
    for owner, name in steps:
        setattr(owner, name, timed(getattr(owner, name), seconds))
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        job = ("+experiment=hypergrid", "wandb.mode=offline", f"hydra.run.dir={scratch}")
        summary = launcher.run(*job, *sys.argv[1:], quiet=True)
        whole = time.time() - psutil.Process().create_time()
        size = max(Path(scratch).glob("checkpoints/*.pt")).stat().st_size
    cost, training = sum(seconds), summary["metrics"]["time/elapsed"]
    print(f"{len(seconds) // len(steps)} checkpoints of {size / 1e6:.2f} MB: {cost * 1e3:.1f} ms")
    print(f"{cost / whole:.2%} of the run's {whole:.1f} s, from the start of the process")
    print(f"{cost / training:.2%} of the {training:.2f} s of its iterations alone")


if __name__ == "__main__":
    main()
