"""The command line's overrides, in Hydra's grammar."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import OverrideParseException

from launcher.errors import ConfigError


def parse_overrides(overrides: list[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides(overrides)
    except OverrideParseException as error:
        raise ConfigError(
            f"Cannot read the override `{error.override}`. Write key=value, and put a value with "
            """special characters in quotes within the shell's own: 'key="a (b)"'."""
        ) from None


def quote_free_text(override: str) -> str:
    """Quote a value that users rightly expect to be taken as it stands.

    Hydra's grammar would make a sweep of "0:16, 1K:32", and refuses most letters in a path.
    """
    key, _, value = override.partition("=")
    name = key.lstrip("+")
    if not value or value[0] in "'\"[{" or value == "null" or "${" in value:
        return override
    if name == "schedule.steps":
        # A second stage at 0 can only be the start of another schedule: a sweep.
        text = len(re.findall(r"(?:^|[\s,])0\s*:", value)) <= 1 and "," in value
    else:
        paths = ("resume", "run", "env.table", "hydra.run.dir", "hydra.sweep.dir")
        columns = ("env.score_column", "env.sequence_column")
        plain = re.fullmatch(r"[A-Za-z_/.][\w/.\-]*", value, re.ASCII)
        text = name in paths + columns and "," not in value and not plain
    return f"{key}={quoted(value)}" if text else override


def quoted(text: object) -> str:
    """Return `text` as a string in Hydra's override grammar."""
    return "'" + re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + (m[2] and "\\'"), str(text)) + "'"


def refuse_sweeps(overrides: list[str]) -> None:
    for override in parse_overrides(overrides):
        if override.is_sweep_override():
            raise ConfigError(
                f"{override.key_or_group}: `{override.input_line}` is a sweep. Add -m to run one "
                "job for each value. Write a large number as 1000 or 1K, and a list as [1,2]."
            )
