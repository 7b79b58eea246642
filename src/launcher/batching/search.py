"""The search for the largest micro-batch that fits. It is pure: the caller passes the probe."""

from collections.abc import Callable
from dataclasses import dataclass

from launcher.errors import LauncherError
from launcher.units import format_bytes

HEADROOM = 0.9  # the share of the memory limit that a step may use
_TOLERANCE = 0.03  # measurements repeat no better than this, so narrowing stops here


@dataclass(frozen=True)
class Trial:
    size: int
    peak: int | None  # bytes; None if the step ran out of memory
    seconds: float = 0.0
    predicted: bool = False  # extrapolated, and never run


def find_micro_batch_size(
    probe: Callable[[int], Trial],
    *,
    largest: int,
    limit: int,
    recoverable: bool,
    report: Callable[[Trial], None] = lambda trial: None,
) -> int:
    """Return the largest safe size up to `largest`: double until one fails, then bisect.

    A GPU reports running out of memory and goes on, so it is `recoverable`. On a CPU the kernel
    kills the process instead, so a size that is predicted to pass the limit is never run.
    """
    budget = HEADROOM * limit
    safe: list[Trial] = []
    too_large = largest + 1
    size = 1
    while True:
        expected = None if recoverable else _extrapolate(safe, size)
        if expected is not None and expected > budget:
            trial = Trial(size, expected, predicted=True)
        else:
            trial = probe(size)
        report(trial)

        if trial.peak is not None and trial.peak <= budget:
            safe.append(trial)
        elif size == 1:
            raise LauncherError(_nothing_fits(trial, limit))
        else:
            too_large = size

        best = safe[-1].size
        if too_large > largest:
            if best == largest:
                return best
            size = min(2 * best, largest)
        elif too_large - best <= max(1, _TOLERANCE * best):
            return best
        else:
            size = (best + too_large) // 2


def _extrapolate(safe: list[Trial], size: int) -> int | None:
    """Continue the line to the last safe trial from one at most half its size.

    Trials closer together than that would magnify the noise in their peaks.
    """
    earlier = [trial for trial in safe if 2 * trial.size <= safe[-1].size]
    if not earlier:
        return None
    first, last = earlier[-1], safe[-1]
    assert first.peak is not None and last.peak is not None
    slope = max(last.peak - first.peak, 0) / (last.size - first.size)
    return int(last.peak + slope * (size - last.size))


def _nothing_fits(trial: Trial, limit: int) -> str:
    outcome = "runs out of memory" if trial.peak is None else f"takes {format_bytes(trial.peak)}"
    return (
        f"hardware.micro_batch_size=auto: one trajectory does not fit. A step on it {outcome}, "
        f"and a rank may use {HEADROOM:.0%} of {format_bytes(limit)}. Raise hardware.memory_limit, "
        "start fewer ranks on this machine, or use a smaller policy."
    )
