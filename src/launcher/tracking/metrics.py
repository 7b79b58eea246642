"""What a metric's name says about it."""

import re
from collections.abc import Container

# Of an iteration. Each is logged as time/PHASE.
PHASES = ("sampling", "backward", "optimizer", "communication", "logging")
_RESULTS = ("eval/l1", "eval/return", "train/loss")


def result_among(logged: Container[str]) -> str:
    """Return the metric that a sweep goes by, where the user has named none."""
    return next((name for name in _RESULTS if name in logged), _RESULTS[-1])


def goal_of(metric: str) -> str:
    return "maximize" if re.search("return|reward|modes", metric) else "minimize"
