"""Prints docs/config.md from the schema: python -m launcher.config.reference."""

import json
from collections.abc import Iterator
from dataclasses import Field, fields
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from launcher.config.build import alternatives, is_section, to_plain, variants
from launcher.config.deprecations import RETIRED
from launcher.config.options import Option, Target
from launcher.config.schema import Config

_INTRODUCTION = """\
# Config reference

`make docs` generates this page from the schema. [Writing configs](configs.md) explains how groups,
experiments and overrides combine. A count may be written `1000`, `1_000`, `1e3` or `1K`.
"""
_NAMES = {
    bool: "true, false",
    int: "count",
    float: "number",
    str: "text",
    Path: "path",
    Target: "`_target_`",
    NoneType: "null",
}


def render() -> str:
    blocks = [_INTRODUCTION, "## Top level\n", _table("", _options(Config))]
    for section in fields(Config):
        if is_section(section.type):
            blocks += _section(section.name, section.type)
    retired = ", ".join(f"`{key}`" for key in RETIRED)
    blocks += ["## Retired keys\n", f"Accepted and ignored, with one warning: {retired}.\n"]
    return "\n".join(blocks)


def _section(name: str, annotation: Any) -> Iterator[str]:
    yield f"## {name}\n"
    schemas = alternatives(annotation)
    if len(schemas) == 1:
        yield _table(f"{name}.", _options(schemas[0]))
        return
    # Keys that several options inherit from one class are listed once.
    for base in dict.fromkeys(b for schema in schemas for b in schema.__mro__[1:-1]):
        heirs = [f"`{n}`" for n, schema in variants(annotation).items() if issubclass(schema, base)]
        yield f"For {', '.join(heirs)}:\n"
        yield _table(f"{name}.", _options(base))
    for schema in schemas:
        choices = [f"{name}={n}" for n, s in variants(annotation).items() if s is schema]
        own = {f.name: f for f in _options(schema)}
        yield f"### {', '.join(choices)}\n"
        yield own.pop("name").metadata["option"].doc + "\n"
        if own:
            yield _table(f"{name}.", list(own.values()))


def _options(schema: Any) -> list[Field[Any]]:
    return [
        f for f in fields(schema) if "option" in f.metadata and f.name in schema.__annotations__
    ]


def _table(prefix: str, options: list[Field[Any]]) -> str:
    lines = ["| Key | Default | Values | Meaning |", "| --- | --- | --- | --- |"]
    for declared in options:
        rules: Option = declared.metadata["option"]
        if declared.metadata.get("inline"):
            lines.append(f"| `{prefix}_target_` | | import path | {rules.doc} |")
            continue
        made = declared.default_factory
        value = to_plain(made() if callable(made) else declared.default)
        default = value if isinstance(value, str) else json.dumps(value)
        values = _describe(declared.type) + _bounds(rules)
        lines.append(f"| `{prefix}{declared.name}` | `{default}` | {values} | {rules.doc} |")
    return "\n".join(lines) + "\n"


def _describe(annotation: Any) -> str:
    if len(kinds := alternatives(annotation)) > 1:
        return ", ".join(map(_describe, kinds))
    if get_origin(annotation) is Literal:
        return ", ".join(f"`{word}`" for word in get_args(annotation))
    if get_origin(annotation) is tuple:
        return f"list of {_describe(get_args(annotation)[0])}"
    return "mapping" if get_origin(annotation) is dict else _NAMES[annotation]


def _bounds(rules: Option) -> str:
    limits = {"≥": rules.at_least, ">": rules.above, "≤": rules.at_most}
    stated = [f"{sign} {limit:,}" for sign, limit in limits.items() if limit is not None]
    return f" ({', '.join(stated)})" if stated else ""


if __name__ == "__main__":
    print(render(), end="")
