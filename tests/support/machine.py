"""What some tests need of the machine."""

import os
import shutil
import socket

import pytest


def require_root(*programs):
    """Skip the test unless it is root with these programs. CI has them all, so there it fails."""
    missing = ["root"] * (os.geteuid() != 0) + [name for name in programs if not shutil.which(name)]
    if missing:
        unavailable(f"needs {', '.join(missing)}")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
