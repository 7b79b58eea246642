"""The kernel cache, in real processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CALLEE = "from launcher.jit import kernel\n\n@kernel\ndef scaled(x):\n    return x * {}\n"
CALLER = """
import sys
import numpy as np
from launcher.jit import kernel
from callee import scaled

@kernel
def total(x):
    return scaled(x).sum()

print(total(np.ones(3, sys.argv[1])), sum(total.stats.cache_hits.values()))
"""


@pytest.fixture(autouse=True)
def _modules():
    Path("callee.py").write_text(CALLEE.format(2))
    Path("caller.py").write_text(CALLER)


def call(*dtypes, **environment):
    """Run one process for each type at once, and return each one's result and cache hits."""
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **environment}
    env.pop("NUMBA_CACHE_DIR", None)
    commands = [[sys.executable, "caller.py", dtype] for dtype in dtypes]
    processes = [subprocess.Popen(c, env=env, stdout=subprocess.PIPE, text=True) for c in commands]
    return [process.communicate()[0].strip() for process in processes]


def test_processes_that_compile_at_once_share_a_cache_that_follows_callees():
    assert call("f8", "i8") == ["6.0 0", "6 0"]
    assert call("f8", "i8") == ["6.0 1", "6 1"]
    Path("callee.py").write_text(CALLEE.format(5))
    assert call("f8") == ["15.0 0"]


def test_with_nowhere_to_write_kernels_still_run():
    # Files where the folders would go stop root too, as permissions do not.
    Path("__pycache__").touch()
    Path("cache").touch()
    assert call("f8", XDG_CACHE_HOME=str(Path("cache").resolve())) == ["6.0 0"]
