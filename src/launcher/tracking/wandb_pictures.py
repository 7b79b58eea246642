"""A snapshot as pictures."""

from collections.abc import Mapping
from typing import Any


def draw(snapshot: Mapping[str, Any]) -> dict[str, Any]:
    return {}
