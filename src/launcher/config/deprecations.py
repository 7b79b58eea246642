"""Retired keys. Each stays accepted for good, and costs its user one warning.

To retire a key, take it out of the schema and add a row to `RETIRED`.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

from launcher.batching.steps import ramp_up_as_steps
from launcher.config.build import build
from launcher.config.schema import Config
from launcher.units import parse_count


def _instead_of_ramp_up(value: Any, config: Config) -> str:
    schedule = config.schedule
    words = value if isinstance(value, list) else re.findall(r"[^\s,\[\]]+", str(value))
    try:
        start, increment, samples = map(parse_count, words)
    except ValueError:
        start = increment = samples = 0
    if not (0 < start <= schedule.batch_size and increment > 0 and samples >= 0):
        return 'Use schedule.steps, such as "0:16 1K:32".'
    steps = ramp_up_as_steps(
        start, increment, samples, schedule.batch_size, tokens=schedule.seq_length or 1
    )
    return f'For the same ramp-up, set schedule.steps="{steps}".'


# Each key, with a function from its value and the config to what the user should do instead.
RETIRED: dict[str, Callable[[Any, Config], str]] = {
    "schedule.rampup_batch_size": _instead_of_ramp_up,
}


def build_config(values: dict[str, Any]) -> tuple[Config, list[str]]:
    """Build the config without its retired keys, and return a warning for each that was set."""
    values = copy.deepcopy(values)
    retired = {key: _pop(values, key) for key in RETIRED}
    config = build(Config, values)
    warnings = [
        f"{key} is retired, and is ignored. {RETIRED[key](value, config)}"
        for key, value in retired.items()
        if value is not None
    ]
    return config, warnings


def _pop(values: Any, key: str) -> Any:
    name, _, rest = key.partition(".")
    if not isinstance(values, dict):
        return None
    return _pop(values.get(name), rest) if rest else values.pop(name, None)
