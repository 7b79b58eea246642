"""Each tutorial's commands, run word for word in a folder that has only the tutorials."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.runs import ROOT, summary
from support.slurm import running_slurm

TUTORIALS = sorted(ROOT.glob("tutorials/*.md"))


@pytest.mark.extended
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_tutorial(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    shutil.copytree(ROOT / "tutorials", "tutorials")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with ExitStack() as stack:
        for block in blocks:
            if "cluster=slurm" in block:
                environment |= stack.enter_context(running_slurm()).environment
            result = subprocess.run(
                ["bash", "-ec", block], env=environment, capture_output=True, text=True, timeout=600
            )
            assert result.returncode == 0, f"{block}\n{result.stdout}\n{result.stderr}"
            assert "Traceback" not in result.stderr
    jobs = [path.parent for path in Path().rglob("job.json")]
    assert jobs
    assert [job for job in jobs if summary(job)["status"] != "finished"] == []


def test_the_code_that_a_tutorial_quotes_is_the_code_that_it_runs():
    page = (ROOT / "tutorials" / "5-your-own-problem.md").read_text()
    files = "".join(p.read_text() for p in ROOT.glob("tutorials/my_project/**/hairpin.[py][ya]*"))
    quoted = re.findall(r"^```(?:python|yaml)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    lines = [line for block in quoted for line in block.splitlines() if not line.startswith("#")]
    assert lines
    assert [line for line in lines if line not in files] == []


@pytest.mark.extended
def test_the_readmes_commands():
    text = (ROOT / "README.md").read_text()
    commands = re.findall(r"^python (-m launcher .*)", text, re.MULTILINE)
    assert commands
    for command in commands:
        subprocess.run(f"{sys.executable} {command}", shell=True, check=True, timeout=600)
    assert summary("runs/grid")["trajectories"] == 64_000


def test_make_says_which_pythons_work(tmp_path):
    # An interpreter that reports itself as 3.14.
    Path("sitecustomize.py").write_text("import sys\nsys.version_info = (3, 14, 0)\n")
    line = ["make", "-C", ROOT, "run", f"PYTHON={sys.executable}", f"VENV={tmp_path / 'venv'}"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    result = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert "needs Python 3.10, 3.11 or 3.12" in result.stderr
    assert "is 3.14" in result.stderr
    assert not (tmp_path / "venv").exists()
