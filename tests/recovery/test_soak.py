"""The short form of benchmarks/soak.py: a kill in start-up, one in training, one in a write."""

import subprocess
import sys

import pytest

from support import runs


@pytest.mark.extended
def test_a_run_killed_again_and_again_ends_with_the_uninterrupted_weights():
    line = [sys.executable, runs.ROOT / "benchmarks" / "soak.py", "--kills=3", "log.report=false"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "identical" in done.stdout
