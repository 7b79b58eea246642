"""Imports what a `_target_` names, with errors that point at the user's own code."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from launcher.config.options import Target
from launcher.errors import ConfigError, LauncherError


@contextmanager
def importable(folders: Iterable[Path]) -> Iterator[None]:
    added = [str(folder) for folder in folders if str(folder) not in sys.path]
    sys.path[:0] = added
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]


def locate(target: Target, key: str) -> Any:
    try:
        # Importing the module first keeps an error inside it from passing for a missing name.
        module, _, name = target.path.rpartition(".")
        found = getattr(pkgutil.resolve_name(module), name)
    except Exception as error:
        raise ConfigError(
            f"{key}._target_: cannot import {target.path}: {describe(error)}. Check the name, and "
            "keep the module in the --config-dir folder or in plugin_path, or install it."
        ) from None
    if not callable(found):
        raise ConfigError(f"{key}._target_: {target.path} is neither a class nor a function.")
    return found


def instantiate(target: Target, key: str, **offered: Any) -> Any:
    """Call the target with its arguments, and with those of `offered` that it asks for by name."""
    factory = locate(target, key)
    wanted = parameter_names(factory)
    arguments = {name: value for name, value in offered.items() if name in wanted}
    for name, value in target.arguments.items():
        if isinstance(value, dict) and "_target_" in value:
            inner = dict(value)
            value = instantiate(Target(inner.pop("_target_"), inner), f"{key}.{name}")
        arguments[name] = value
    try:
        return factory(**arguments)
    except LauncherError:
        raise
    except Exception as error:
        raise ConfigError(f"{key}: {target.path} could not be built: {describe(error)}") from None


def parameter_names(factory: Any) -> set[str]:
    """Return the named parameters of a callable, and those that a class's **kwargs pass up."""
    names: set[str] = set()
    for owner in inspect.getmro(factory) if inspect.isclass(factory) else [factory]:
        try:
            parameters = inspect.signature(owner).parameters.values()
        except (TypeError, ValueError):
            break
        names |= {parameter.name for parameter in parameters}
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
            break
    return names


def describe(error: BaseException) -> str:
    """Return an error in one line, with the last place in the user's code that it came through."""
    own = (str(Path(__file__).parent), sys.prefix, sys.base_prefix, "<")
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(own)
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
