"""How a peer talks to the benchmark. It warms up, and then times as many iterations as asked."""

import json
import sys
import time
from collections.abc import Callable

WARM_UP = 300
_TRIAL = 10

# Runs that many iterations, and returns the mean length of their trajectories.
Variant = Callable[[int], float]


def serve(variants: dict[str, Variant], warm_up: int = WARM_UP) -> None:
    """The variants train one model in different ways. The fastest of them is the one timed."""

    def timed(variant: Variant, iterations: int) -> tuple[float, float]:
        start = time.perf_counter()
        length = variant(iterations)
        return (time.perf_counter() - start) / iterations, length

    for variant in variants.values():
        variant(_TRIAL)  # compiles, where there is anything to compile
    # The trials come last, when trajectories have reached the length at which they are timed.
    next(iter(variants.values()))(max(_TRIAL, warm_up - 4 * _TRIAL * len(variants)))
    costs = dict.fromkeys(variants, float("inf"))
    for _ in range(3):
        for name, variant in variants.items():
            costs[name] = min(costs[name], timed(variant, _TRIAL)[0])
    fastest = min(costs, key=costs.__getitem__)
    print(json.dumps(fastest), flush=True)
    for line in sys.stdin:
        print(json.dumps(timed(variants[fastest], int(line))), flush=True)
