"""What users rely on. A name may be added here, but one that goes breaks their work."""

import json
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from hydra._internal.utils import get_args_parser

import launcher
from launcher.config import reference
from launcher.config.build import alternatives, is_section, variants
from launcher.config.deprecations import RETIRED
from launcher.config.schema import Config
from launcher.entry.cli import run_command_line
from support.runs import ROOT, TINY, train

FROZEN = (ROOT / "tests" / "fixtures" / "public_names.txt").read_text().splitlines()
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("tutorials/*.md")]


def config_names():
    for top in fields(Config):
        if not is_section(top.type):
            yield f"key {top.name}"
        elif by_name := variants(top.type):
            yield from (f"key {top.name}={n} {f.name}" for n in by_name for f in fields(by_name[n]))
        else:
            yield from (f"key {top.name}.{f.name}" for f in fields(*alternatives(top.type)))
    yield from (f"key {key}" for key in RETIRED)
    for path in (ROOT / "conf").glob("*/*.yaml"):
        yield f"option {path.parent.name}={path.stem}"
    for action in get_args_parser()._actions:
        yield from (f"flag {flag}" for flag in action.option_strings)
    yield from (f"python {name}" for name in launcher.__all__)
    yield from (f"python Run.{name}" for name in vars(launcher.Run) if name[0] != "_")


def output_names():
    roles = (
        "replay=fifo",
        "sync=selective",
        "sync.epsilon_range=[0,1]",
        "hardware.nproc_per_node=2",
    )
    summary = train("run", *TINY, "schedule=debug", *roles)
    sampled = train("sampled", *TINY, "schedule=debug", "eval.max_states=0")
    drawn = train("drawn", "mode=sample", "run=run", "sample.n=10")
    run_command_line(["mode=plan", "hydra.run.dir=plan"])
    plan = json.loads(Path("plan/plan.json").read_text())
    yield from (f"summary {key}" for key in summary)
    yield from (f"metric {key}" for job in (summary, sampled, drawn) for key in job["metrics"])
    yield from (f"plan {key}" for key in [*plan, *(f"stages.{k}" for k in plan["stages"][0])])
    yield from (f"column {name}" for name in launcher.load("run").sample(1).columns)
    yield from (f"file {p.name}" for job in ("run", "drawn") for p in Path(job).glob("[!.]*"))


def test_public_names_are_frozen():
    present = {*config_names(), *output_names()}
    assert sorted(set(FROZEN) - present) == [], "retire a key in config/deprecations.py instead"
    assert sorted(present - set(FROZEN)) == [], "add these to tests/fixtures/public_names.txt"


def test_every_metric_is_explained():
    manual = "".join(page.read_text() for page in PAGES)
    names = [line.split()[1] for line in FROZEN if line.startswith("metric ")]
    assert [n for n in names if f"`{n}`" not in manual and not n.startswith("agents/")] == []


def test_the_config_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == reference.render(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("algorithm=s", "algorithm=subtb"), ("schedule.ba", "schedule.batch_size=")],
)
def test_tab_completion_in_bash(typed, offered):
    script = f"""
        eval "$(gfn-launcher -sc install=bash)"
        COMP_LINE='gfn-launcher {typed}' COMP_POINT={len(typed) + 13} COMP_CWORD=1
        COMP_WORDS=(gfn-launcher '{typed}')
        hydra_bash_completion gfn-launcher
        echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert result.stdout.split() == [offered], result.stderr
