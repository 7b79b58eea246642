"""How the schema declares a key: its default, its meaning and its range, in one place."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    doc: str
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    # Replaces reading by type. It raises ValueError with a description of what it expects.
    parse: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Target:
    """A user's class or function, written `{_target_: module.name, argument: value, ...}`."""

    path: str
    arguments: dict[str, Any] = field(default_factory=dict)


def option(default: T, doc: str, **rules: Any) -> T:
    metadata = {"option": Option(doc, **rules)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return field(default=default, metadata=metadata)


def section_target(doc: str) -> Target:
    """Declare that a section is itself a `_target_`: the keys it lacks are the arguments."""
    return field(default=Target(""), metadata={"option": Option(doc), "inline": True})


def optional_section_target(doc: str) -> Target | None:
    """Declare that a section may be a `_target_`. Without one, keys that it lacks are errors."""
    return field(default=None, metadata={"option": Option(doc), "inline": True})
