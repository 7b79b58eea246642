"""What a job is, and how it can end."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from launcher.config.schema import Config

COMMAND = "python -m launcher"


class Slot(NamedTuple):
    """This job's place among those that share the machine's cores and GPUs."""

    number: int = 0
    of: int = 1


@dataclass(frozen=True)
class Job:
    config: Config
    folder: Path
    overrides: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # such as --config-dir, which reproducing the job needs too
    warnings: tuple[str, ...] = ()
    sweep: str | None = None  # the name of the sweep that it belongs to
    slot: Slot = field(default_factory=Slot)

    @property
    def resume_command(self) -> str:
        return f"{COMMAND} {shlex.quote(f'resume={self.folder}')}"


@dataclass(frozen=True)
class Prepared:
    """What the checks before the first rank found out."""

    engine: str
    fingerprint: dict[str, str]  # of inputs that must not change under a job, by config key
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ending:
    status: Literal["finished", "stopped", "failed"]
    exit_status: int = 0
    error: str | None = None
    summary: dict[str, Any] = field(default_factory=dict)
