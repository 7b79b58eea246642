"""The launcher's real command beside torchgfn and gfnx, on the same work and one pinned core.

    make bench, or: python benchmarks/engine_speed.py [CASE ...]

Everyone trains a tied 2x256 MLP with Adam in fp32, and is timed after 300 iterations. The three
take turns, five times, and a figure is the median of the five ratios. Each peer tries its ways of
computing the loss and keeps the fastest. The launcher logs to metrics.jsonl and offline wandb.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import mean, median

from harness import ROOT, SIX6, SIX6_ENV, config_of, launch, pinned, print_table, trainer_of

ROUNDS, WARM_UP, LOG_EVERY = 5, 300, 25
PEERS = ROOT / "benchmarks" / "peers"
GFNX_PYTHON = ROOT / ".venv-gfnx" / "bin" / "python"


@dataclass(frozen=True)
class Case:
    overrides: tuple[str, ...]
    batch: int
    turn: int  # iterations that a peer runs in each round
    grid: tuple[int, int] | None = None  # ndim and height, where gfnx takes part

    @property
    def work(self) -> tuple[str, ...]:
        return (*self.overrides, f"schedule.batch_size={self.batch}", "schedule.lr_decay=constant")


def grid(height: int, ndim: int, batch: int, turn: int, loss: str = "tb") -> Case:
    overrides = (f"env.height={height}", f"env.ndim={ndim}", f"algorithm={loss}")
    return Case(overrides, batch, turn, (ndim, height) if loss == "tb" else None)


CASES = {
    "8^2, 16": grid(8, 2, 16, 300),
    "8^4, 16": grid(8, 4, 16, 150),
    "64^2, 16": grid(64, 2, 16, 50),
    "20^4, 16": grid(20, 4, 16, 75),
    "20^4, 256": grid(20, 4, 256, 15),
    "8^4, 16, DB": grid(8, 4, 16, 100, "db"),
    "8^4, 16, SubTB": grid(8, 4, 16, 50, "subtb"),
    "SIX6, 64": Case(SIX6_ENV, 64, 100),
}


class Peer:
    def __init__(self, stack: ExitStack, *command: object) -> None:
        line = [*pinned(1), *map(str, command)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = stack.enter_context(subprocess.Popen(line, text=True, **pipes))
        self.variant = json.loads(self._process.stdout.readline())

    def time(self, iterations: int) -> tuple[float, float]:
        print(iterations, file=self._process.stdin, flush=True)
        seconds, length = json.loads(self._process.stdout.readline())
        return seconds, length


def time_launcher(case: Case) -> tuple[float, float]:
    """Time the iterations that the peers cover in all their rounds together."""
    last = WARM_UP + ROUNDS * case.turn
    budget = f"schedule.n_trajectories={(last + LOG_EVERY) * case.batch}"
    # The peers do not evaluate. Here only the last iteration does, after the timed ones.
    rarely = ("eval.every=1B", "eval.max_states=0", f"log.every={LOG_EVERY}")
    return launch(*case.work, budget, *rarely, cores=1, settle=True).window(WARM_UP, last)


def gemm_share(case: Case) -> float:
    """Return the share of torch's best GEMM rate that a training step reaches on this core."""
    command = [*pinned(1), sys.executable, __file__, "--gemm-share", *case.work]
    return float(subprocess.check_output(command))


def measure_gemm_share(overrides: list[str]) -> float:
    """Count the hidden layer's three products as dense ones, once for each distinct state."""
    import torch

    config = config_of(*overrides, "schedule.n_trajectories=1B")
    width, square = config.policy.hidden_dim, torch.rand(768, 768)
    with trainer_of(config) as trainer:
        shares = []
        for _ in range(WARM_UP // 20 + ROUNDS):
            states, start = 0, time.perf_counter()
            for _ in range(20):
                trainer.iterate(None, False)
                states += trainer.task._engine._lanes[0].size
            middle = time.perf_counter()
            square @ square
            peak = 768**3 / (time.perf_counter() - middle)
            shares.append(3 * states * width**2 / (middle - start) / peak)
    return median(shares[-ROUNDS:])


def compare(names: list[str]) -> Iterator[list[str]]:
    for name in names:
        case = CASES[name]
        with ExitStack() as stack:
            peers = [Peer(stack, sys.executable, PEERS / "torchgfn_loop.py", *case.work)]
            if case.grid:
                script = PEERS / "gfnx_loop.py"
                peers.append(Peer(stack, GFNX_PYTHON, script, *case.grid, case.batch))
            rounds = [
                [time_launcher(case), *(peer.time(case.turn) for peer in peers)]
                for _ in range(ROUNDS)
            ]
        sides = list(zip(*rounds, strict=True))
        times = [
            f"{median(s for s, _ in side) * 1e3:.2f} ({mean(n for _, n in side):.1f})"
            for side in sides
        ]
        ratios = [
            f"{median(turn[peer][0] / turn[0][0] for turn in rounds):.1f}"
            for peer in range(1, len(sides))
        ]
        absent = [""] * (2 - len(peers))
        yield [name, *times, *absent, *ratios, *absent, f"{gemm_share(case):.0%}"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--gemm-share"]:
        print(measure_gemm_share(sys.argv[2:]))
    else:
        chosen = sys.argv[1:] or [name for name in CASES if "SIX6" not in name or SIX6.exists()]
        header = ["Case, batch", "launcher", "torchgfn", "gfnx"]
        print("Milliseconds an iteration, with the mean trajectory length in brackets.")
        print_table([*header, "Times torchgfn", "Times gfnx", "Share of GEMM"], compare(chosen))
