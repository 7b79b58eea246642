"""Step schedules: THRESHOLD:BATCH pairs, as Megatron-LM's --step-batch-size-schedule takes them."""

import re
from dataclasses import dataclass
from itertools import pairwise

from launcher.errors import ConfigError
from launcher.units import parse_count

_EXAMPLE = 'Write THRESHOLD:BATCH pairs in quotes, such as "0:16 1K:32".'


@dataclass(frozen=True)
class Stage:
    start: int  # in trajectories
    batch_size: int
    source: str  # how an error points at this stage in the user's config


def steps_as_text(value: object) -> str:
    """Turn a string, a list of pairs or a mapping into one string of pairs."""
    if isinstance(value, dict):
        return " ".join(f"{threshold}:{batch}" for threshold, batch in value.items())
    if isinstance(value, list):
        return " ".join(map(steps_as_text, value))
    return str(value)


def parse_steps(text: str, seq_length: int | None = None) -> tuple[Stage, ...]:
    """Return the stages in order. With `seq_length`, thresholds count tokens."""
    pairs = re.sub(r"\s*:\s*", ":", text).replace(",", " ").split()
    if not pairs:
        raise ConfigError(f"schedule.steps: it holds no pair. {_EXAMPLE} Use null for no steps.")
    stages = sorted(((_stage(pair, seq_length), pair) for pair in pairs), key=lambda s: s[0].start)
    if stages[0][0].start != 0:
        raise ConfigError(
            f"schedule.steps: the first stage is '{stages[0][1]}', but a schedule starts at 0. "
            f"Add a pair such as 0:{stages[0][0].batch_size}."
        )
    for (earlier, first), (later, second) in pairwise(stages):
        if earlier.start == later.start:
            raise ConfigError(
                f"schedule.steps: '{first}' and '{second}' both start at {later.start:,} "
                "trajectories. Give each threshold once."
            )
    return tuple(stage for stage, _ in stages)


def _stage(pair: str, seq_length: int | None) -> Stage:
    if pair.count(":") != 1:
        raise ConfigError(f"schedule.steps: '{pair}' is not a pair{_cause(pair)}. {_EXAMPLE}")
    try:
        threshold, batch_size = map(parse_count, pair.split(":"))
    except ValueError as error:
        raise ConfigError(f"schedule.steps: in '{pair}', each side must be {error}.") from None
    if threshold < 0 or batch_size < 1:
        raise ConfigError(
            f"schedule.steps: in '{pair}', the threshold must be at least 0 "
            "and the batch size at least 1."
        )
    return Stage(threshold // (seq_length or 1), batch_size, f"schedule.steps: the stage '{pair}'")


def _cause(word: str) -> str:
    if not word.isdecimal() or int(word) < 60:
        return ""
    minutes, seconds = divmod(int(word), 60)
    return f" (YAML tools turn an unquoted {minutes}:{seconds:02} into this number)"


def ramp_up_as_steps(start: int, increment: int, samples: int, final: int, tokens: int = 1) -> str:
    """Return the pairs that equal Megatron's linear ramp-up from `start` to `final`."""
    sizes = [*range(start, final, increment), final]
    rises = max(len(sizes) - 1, 1)
    # Where several rises fall on one threshold, the last of them holds.
    steps = {-(-rise * samples // rises) * tokens: size for rise, size in enumerate(sizes)}
    return steps_as_text(steps)
