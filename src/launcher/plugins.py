"""Imports what a `_target_` names, with errors that point at the user's own code."""

import importlib
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from launcher.config.options import Target
from launcher.errors import ConfigError, LauncherError, suggest

_USED_FOLDERS: set[str] = set()


@contextmanager
def importable(folders: Iterable[Path]) -> Iterator[None]:
    names = [str(folder) for folder in folders]
    _forget_namesakes(names)
    added = [folder for folder in names if folder not in sys.path]
    sys.path[:0] = added
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]


def _forget_namesakes(folders: list[str]) -> None:
    """Keep a job from getting an earlier job's module, of the same name but from another folder."""
    earlier = _USED_FOLDERS.difference(folders)
    _USED_FOLDERS.update(folders)
    importlib.invalidate_caches()  # the user may have written a file since the last job
    for found in pkgutil.iter_modules(folders) if earlier else ():
        file = getattr(sys.modules.get(found.name), "__file__", None)
        if file and str(Path(file).parents[found.ispkg]) in earlier:
            for name in [name for name in sys.modules if name.partition(".")[0] == found.name]:
                del sys.modules[name]


def locate(target: Target, key: str) -> Any:
    first, *rest = target.path.split(".")
    try:
        found = importlib.import_module(first)
        for name in rest:
            # `pkgutil.resolve_name` would pass an error inside a submodule off as a missing name.
            if hasattr(found, "__path__") and not hasattr(found, name):
                found = importlib.import_module(f"{found.__name__}.{name}")
            elif inspect.ismodule(found) and not hasattr(found, name):
                raise ConfigError(f"{key}._target_: {target.path}: {_lacks(found, name)}")
            else:
                found = getattr(found, name)
    except LauncherError:
        raise
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"{key}._target_: cannot import {target.path}: {describe(error)}. Check the name, and "
            "keep the module in the --config-dir folder or in plugin_path, or install it."
        ) from None
    if not callable(found):
        raise ConfigError(f"{key}._target_: {target.path} is neither a class nor a function.")
    return found


def _lacks(module: ModuleType, name: str) -> str:
    # The file shows when an installed module has been found in place of the user's.
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    hint = suggest(name, own) if own else "Define it there."
    return f"{getattr(module, '__file__', module.__name__)} has no {name}. {hint}"


def instantiate(target: Target, key: str, **offered: Any) -> Any:
    """Call the target with its arguments, and with those of `offered` that it asks for by name."""
    factory = locate(target, key)
    wanted = parameter_names(factory)
    arguments = {name: value for name, value in offered.items() if name in wanted}
    try:
        return factory(**arguments | built_arguments(target, key))
    except LauncherError:
        raise
    except Exception as error:
        raise ConfigError(f"{key}: {target.path} could not be built: {describe(error)}") from None


def built_arguments(target: Target, key: str) -> dict[str, Any]:
    """Return a target's arguments, with each that is itself a `_target_` built.

    As in Hydra, `_partial_: true` passes it as a function with its arguments bound.
    """
    arguments = dict(target.arguments)
    for name, value in target.arguments.items():
        if isinstance(value, dict) and "_target_" in value:
            rest = {k: v for k, v in value.items() if k not in ("_target_", "_partial_")}
            build = bind if value.get("_partial_") else instantiate
            arguments[name] = build(Target(str(value["_target_"]), rest), f"{key}.{name}")
    return arguments


def bind(target: Target, key: str) -> Callable[..., Any]:
    return partial(locate(target, key), **built_arguments(target, key))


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
