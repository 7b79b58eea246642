"""Kill a two-rank run again and again, and check that it ends as if nobody had.

    python benchmarks/soak.py [--kills 50] [--seed 0] [OVERRIDE ...]

After each SIGKILL the same command is launched again. The exit status is 1 if a launch ends by
itself, a process is left behind, or the result differs in any bit from an uninterrupted run's.
"""

import argparse
import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil
import torch
from harness import COMMAND, scratch

MOMENTS = ("start-up", "training", "checkpoint write")
VICTIMS = ("launcher", "process group", "rank")
STRIDE = 40  # most iterations that a launch is given
PATIENCE = 300.0  # seconds


class Run:
    def __init__(self, folder: Path, overrides: list[str]) -> None:
        self.folder, self.log = folder, folder.with_suffix(".log")
        self._command = [*COMMAND, *overrides, f"hydra.run.dir={folder}"]

    def launch(self) -> None:
        # Every descendant inherits SOAK, and can be found by it even as an orphan.
        environment = {**os.environ, "TMPDIR": str(self.folder.parent), "SOAK": str(self.folder)}
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=environment, start_new_session=True
            )

    def wait_for(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.fail("a launch did not go on")
            time.sleep(0.002)

    def kill(self, victim: str, rng: random.Random) -> None:
        launcher = psutil.Process(self._process.pid)
        if victim == "rank":
            ranks = [rank for helper in launcher.children() for rank in helper.children()]
            rng.choice(ranks).kill()
        else:
            os.kill(launcher.pid if victim == "launcher" else -launcher.pid, signal.SIGKILL)
        self.wait(1 if victim == "rank" else -signal.SIGKILL)

    def wait(self, status: int) -> None:
        if self._process.wait(10 * PATIENCE) != status:
            self.fail(f"the exit status was {self._process.returncode}, not {status}")
        deadline = time.monotonic() + 15
        while left := self._processes():
            if time.monotonic() > deadline:
                self.fail(f"left behind: {[process.cmdline() for process in left]}")
            time.sleep(0.1)

    def fail(self, what: str) -> None:
        for process in self._processes():
            process.kill()
        sys.exit(f"FAILED: {what}\n{self.log.read_text()}")

    def logged(self) -> int:
        """Return the last iteration in metrics.jsonl."""
        with (
            contextlib.suppress(OSError, IndexError),
            (self.folder / "metrics.jsonl").open("rb") as file,
        ):
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            return int(re.findall(rb'"iteration": (\d+),', file.read())[-1])
        return 0

    def is_writing(self) -> bool:
        return any(self.folder.glob("checkpoints/.*.tmp"))

    def result(self) -> tuple[list[tuple[int, float]], dict[str, bytes]]:
        rows = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        last = torch.load(max(self.folder.glob("checkpoints/*.pt")), weights_only=True)
        weights = {name: v.numpy().tobytes() for name, v in last["agents"][0]["model"].items()}
        return [(row["iteration"], row["train/loss"]) for row in rows], weights

    def _processes(self) -> list[psutil.Process]:
        everyone = psutil.process_iter(["environ"])
        return [p for p in everyone if (p.info["environ"] or {}).get("SOAK") == str(self.folder)]


def interrupt(run: Run, moment: str, victim: str, start_up: float, rng: random.Random) -> None:
    target, deadline = run.logged() + rng.randint(1, STRIDE), rng.uniform(0, start_up)
    began = time.monotonic()
    run.launch()
    run.wait_for(
        lambda: (
            run.logged() >= target or (moment == "start-up" and time.monotonic() - began > deadline)
        )
    )
    if moment == "checkpoint write":
        run.wait_for(run.is_writing)
    run.kill(victim, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_intermixed_args()
    rng, iterations = random.Random(args.seed), STRIDE * args.kills + 400
    overrides = [
        *("+experiment=hypergrid", "hardware.nproc_per_node=2", "wandb.mode=offline"),
        *(f"schedule.n_trajectories={16 * iterations}", "log.every=1", "checkpoint.every=10"),
        *args.overrides,
    ]
    with scratch() as folder:
        reference, run = (Run(folder / name, overrides) for name in ("reference", "soak"))
        began = time.monotonic()
        reference.launch()
        reference.wait_for(lambda: reference.logged() > 0)
        start_up = time.monotonic() - began
        reference.wait(0)

        moments = [MOMENTS[kill % len(MOMENTS)] for kill in range(args.kills)]
        rng.shuffle(moments)
        torn = 0
        for kill, moment in enumerate(moments, start=1):
            victim = rng.choice(VICTIMS[:2] if moment == "start-up" else VICTIMS)
            interrupt(run, moment, victim, start_up, rng)
            torn += moment != "start-up" and run.is_writing()
            print(f"{kill}: killed a {victim} in {moment}, at iteration {run.logged()}", flush=True)
        run.launch()
        run.wait(0)
        if run.result() != reference.result():
            run.fail("the losses or the weights differ from the uninterrupted run's")
    counts = ", ".join(f"{count} in {moment}" for moment, count in Counter(moments).items())
    print(f"{args.kills} kills ({counts}); {torn} left a checkpoint half written.")
    print(f"All {iterations:,} losses and the final weights are identical. No process was left.")


if __name__ == "__main__":
    main()
