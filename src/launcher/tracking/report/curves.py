"""A run's metrics as curves over trajectories."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from launcher.tracking.charts import Point, is_number


def curves_of(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Point]]:
    """Return each metric's points, without the values that were not finite."""
    curves = defaultdict(list)
    for row in rows:
        if is_number(x := row.get("trajectories")):
            for name, value in row.items():
                if is_number(value):
                    curves[name].append((x, value))
    return dict(curves)


def shrinks_to_zero(metric: str) -> bool:
    """Whether a metric's progress shows best on a logarithmic axis."""
    return re.search(r"loss|l1|error|grad_norm", metric) is not None
