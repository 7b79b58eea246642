"""Plain values to schema dataclasses and back. Every error names its key."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from launcher.config.options import Option, Target
from launcher.errors import ConfigError, suggest
from launcher.units import parse_count

T = TypeVar("T")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def build(schema: type[T], values: Any, prefix: str = "") -> T:
    """Build `schema` from a mapping. Keys that the mapping lacks take their defaults."""
    _require_section(values, prefix.rstrip("."))
    declared = {f.name: f for f in fields(schema)}  # type: ignore[arg-type]
    inline = next((name for name, f in declared.items() if f.metadata.get("inline")), None)
    if inline and declared.pop(inline).default is None and "_target_" not in values:
        inline = None
    unknown = {name: value for name, value in values.items() if name not in declared}
    arguments = {
        name: _read_field(declared[name], value, prefix + name)
        for name, value in values.items()
        if name in declared
    }
    if inline:
        arguments[inline] = _read_target(unknown, prefix.rstrip("."))
    elif unknown:
        name, value = next(iter(unknown.items()))
        owner = f" of {prefix[:-1]}={values['name']}" if "name" in values and prefix else ""
        written = next(iter(flatten({name: value}, prefix)))
        known = [*flatten(to_plain(schema()), prefix), *(prefix + key for key in declared)]
        known += [] if prefix else ["experiment"]
        raise ConfigError(f"{written}: there is no such key{owner}. {suggest_key(written, known)}")
    return schema(**arguments)


def suggest_key(written: str, known: Iterable[str]) -> str:
    """Offer the key that the user has left a section off, or else the nearest spelling."""
    known = list(known)
    longer = [key for key in known if key.endswith(f".{written}")]
    if longer:
        return f"Did you mean {' or '.join(longer)}?"
    hint = suggest(written, known)
    return hint if hint.startswith("Did") else "Add --cfg job to the command to see every key."


def to_plain(value: Any) -> Any:
    """The inverse of `build`: nothing but dicts, lists, strings and numbers."""
    if isinstance(value, Target):
        return {"_target_": value.path, **value.arguments}
    if is_dataclass(value):
        plain: dict[str, Any] = {}
        for f in fields(value):
            item = to_plain(getattr(value, f.name))
            plain |= (item or {}) if f.metadata.get("inline") else {f.name: item}
        return plain
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


@cache
def variants(annotation: Any) -> dict[str, type]:
    """Map each `name` that a section may have to its dataclass. Empty for other fields."""
    return {
        name: schema
        for schema in alternatives(annotation)
        if is_dataclass(schema) and isinstance(schema, type)
        for f in fields(schema)
        if f.name == "name" and get_origin(f.type) is Literal
        for name in get_args(f.type)
    }


def is_section(annotation: Any) -> bool:
    return all(is_dataclass(kind) and kind is not Target for kind in alternatives(annotation))


def _read_field(declared: Field[Any], value: Any, key: str) -> Any:
    if is_section(declared.type):
        return _read_section(declared.type, value, key)
    rules: Option = declared.metadata["option"]
    try:
        if rules.parse and value is not None:
            return rules.parse(value)
        result = _read(declared.type, value, key)
    except ValueError as expected:
        shown = "null" if value is None else repr(value)
        words = list(_words(declared.type))
        hint = suggest(value, words) if words and isinstance(value, str) else ""
        hint = f" {hint}" if hint.startswith("Did") else ""
        raise ConfigError(f"{key}: {shown} is not valid. It must be {expected}.{hint}") from None
    for number in result if isinstance(result, tuple) else (result,):
        if isinstance(number, int | float):
            _check_range(number, rules, key)
    return result


def _read_section(annotation: Any, values: Any, key: str) -> Any:
    by_name = variants(annotation)
    if not by_name:
        return build(annotation, values, f"{key}.")
    _require_section(values, key)
    name = values.get("name", "custom" if "_target_" in values else None)
    if name is None:
        raise ConfigError(
            f"{key}: the section has neither a name nor a _target_. "
            f"Add `name: ...` to its file. {suggest('', by_name)}"
        )
    if not isinstance(name, str) or name not in by_name:
        raise ConfigError(f"{key}.name: there is no {name!r}. {suggest(str(name), by_name)}")
    _refuse_keys_of_other_options(values, name, by_name, key)
    return build(by_name[name], {**values, "name": name}, f"{key}.")


def _refuse_keys_of_other_options(
    values: Mapping[str, Any], name: str, by_name: dict[str, type], key: str
) -> None:
    own = fields(by_name[name])
    if "_target_" in values or any(f.metadata.get("inline") for f in own):
        return
    for stray in values.keys() - {f.name for f in own}:
        if owners := [n for n, s in by_name.items() if stray in {f.name for f in fields(s)}]:
            raise ConfigError(
                f"{key}.{stray}: there is no such key of {key}={name}. Leave it out, or choose "
                f"an option that has it, such as {key}={owners[0]}."
            )


def _require_section(values: Any, key: str) -> None:
    if not isinstance(values, Mapping):
        raise ConfigError(
            f"{key}: this is a section of keys, but it is set to {values!r}. Indent its keys "
            f"under it, with a space after each colon. To pick an option in a YAML file, list "
            f"`- override /{key}: NAME` under `defaults:`."
        )


def _read(annotation: Any, value: Any, key: str) -> Any:
    """Return `value` as `annotation`, or raise ValueError saying what is expected."""
    kinds = alternatives(annotation)
    if len(kinds) > 1:
        expected = []
        # Words come first, so that `str | None` does not take "null" for text.
        for kind in sorted(kinds, key=lambda k: k is not NoneType and get_origin(k) is not Literal):
            try:
                return _read(kind, value, key)
            except ValueError as error:
                expected.append(str(error))
        raise ValueError(", or ".join(reversed(expected)))
    if get_origin(annotation) is Literal:
        word = value.strip() if isinstance(value, str) else value
        if word not in get_args(annotation):
            *others, last = get_args(annotation)
            raise ValueError(f"one of {', '.join(others)} or {last}" if others else last)
        return word
    if get_origin(annotation) is tuple:
        items = value if isinstance(value, list) else [value]
        try:
            return tuple(_read(get_args(annotation)[0], item, key) for item in items)
        except ValueError as error:
            raise ValueError(f"a list in which each item is {error}") from None
    if get_origin(annotation) is dict:
        if not isinstance(value, dict):
            raise ValueError("a mapping, such as {key: value}")
        return value
    if annotation is Target:
        if not isinstance(value, dict):
            raise ValueError("a mapping with a _target_")
        return _read_target(value, key)
    return _SCALARS[annotation](value)


def _read_target(values: Mapping[str, Any], key: str) -> Target:
    arguments = dict(values)
    path = arguments.pop("_target_", None)
    if not isinstance(path, str) or "." not in path.strip("."):
        raise ConfigError(
            f"{key}._target_: it must be a path such as my_module.name, not {path!r}."
        )
    return Target(path, arguments)


def _read_none(value: Any) -> None:
    if value is not None and str(value).strip() not in ("null", "None", "none"):
        raise ValueError("null")


def _read_bool(value: Any) -> bool:
    if str(value).lower() not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[str(value).lower()]


def _read_float(value: Any) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("a finite number, such as 0.001 or 1e-3")
    return number


def _read_text(value: Any) -> str:
    # An integer reads back as it was typed. A float may not: 1.10 would become 1.1.
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError("text (quote it if it looks like a number)")
    return str(value)


def _read_path(value: Any) -> Path:
    # Absolute, so that a saved config means the same from any working directory.
    return Path(_read_text(value)).expanduser().resolve()


_SCALARS: dict[Any, Any] = {
    NoneType: _read_none,
    bool: _read_bool,
    int: parse_count,
    float: _read_float,
    str: _read_text,
    Path: _read_path,
}


def _words(annotation: Any) -> Iterator[str]:
    for kind in alternatives(annotation):
        if get_origin(kind) is Literal:
            yield from get_args(kind)


def _check_range(number: float, rules: Option, key: str) -> None:
    if rules.at_least is not None and number < rules.at_least:
        raise ConfigError(f"{key}: {number} is too small. It must be at least {rules.at_least}.")
    if rules.above is not None and number <= rules.above:
        raise ConfigError(f"{key}: {number} is too small. It must be above {rules.above}.")
    if rules.at_most is not None and number > rules.at_most:
        raise ConfigError(f"{key}: {number} is too large. It must be at most {rules.at_most}.")
