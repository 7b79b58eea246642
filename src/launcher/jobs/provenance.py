"""The code that a job ran on."""

import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any


@cache
def provenance() -> dict[str, Any]:
    """Return the versions in use, and the commit of the working directory's repository."""
    packages = ("gfn-launcher", "torch", "torchgfn", "hydra-core", "numpy", "numba", "wandb")
    versions = {"python": platform.python_version()}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    commit = None
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
    return {"versions": versions, "git_commit": commit or None}
