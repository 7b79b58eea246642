"""A Hydra-driven launcher for distributed GFlowNet and RL jobs. docs/sampling.md has the API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from launcher.entry.api import Run, load, run
    from launcher.envs.check import check_env
    from launcher.errors import ConfigError, LauncherError

__all__ = ["ConfigError", "LauncherError", "Run", "check_env", "load", "run"]

_HOMES = {"ConfigError": "errors", "LauncherError": "errors", "check_env": "envs.check"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and mode=plan never wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'launcher' has no attribute '{name}'")
    return getattr(import_module(f"launcher.{_HOMES.get(name, 'entry.api')}"), name)
