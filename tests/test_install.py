"""The package as users get it: installed, far from the checkout, with their own code beside it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from support.runs import PLUGINS, QUIET, ROOT, column, summary

pytestmark = pytest.mark.extended


def call(*line, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(source):
    # With neither --sdist nor --wheel, `build` makes the wheel from the sdist.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def from_git(source):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
        call("git", *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[from_wheel, from_git])
def site(request, tmp_path_factory):
    """A folder that holds the installed package, whose source is gone by then."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check")
    call(sys.executable, "-m", "pip", "install", *offline, "--target", site, request.param(source))
    shutil.rmtree(source)
    return site


def installed(site, *arguments):
    # The dependencies are this interpreter's. PYTHONPATH comes before any other copy.
    return call(sys.executable, *arguments, env=os.environ | {"PYTHONPATH": str(site)})


def launch(site, *arguments):
    return installed(site, site / "bin" / "gfn-launcher", *arguments, *QUIET)


def test_the_installed_copy_has_its_configs_and_runs_the_main_job(site):
    code = "from launcher.config.source import package_folder; print(package_folder())"
    conf = Path(installed(site, "-c", code).strip())
    assert conf == site / "launcher" / "conf"
    shipped = [sorted(p.relative_to(c) for p in c.rglob("*.yaml")) for c in (conf, ROOT / "conf")]
    assert shipped[0] == shipped[1]

    job = ("+experiment=hypergrid", "schedule=debug", "hydra.run.dir=run", *QUIET)
    installed(site, "-m", "launcher", *job, "log.report=true")
    assert summary("run")["status"] == "finished"
    assert Path("run/report.html").is_file()


@pytest.mark.parametrize(
    ("env", "module", "log_reward"),
    [
        ("purse", "purse", lambda coins: (coins[0] + 2 * coins[1] + 5 * coins[2]) / 2),
        ("gc_rich", "own_rewards", lambda string: sum(base in "GC" for base in string) / 2),
    ],
    ids=["environment", "reward"],
)
def test_a_plug_in_is_trained_resumed_and_sampled(site, tmp_path, env, module, log_reward):
    project, imports = tmp_path / "my project", tmp_path / "imports.jsonl"
    (project / "env").mkdir(parents=True)
    shutil.copy(PLUGINS / "env" / f"{env}.yaml", project / "env" / "mine.yaml")
    witness = (
        "\nimport json, os, launcher\n"
        f"with open({str(imports)!r}, 'a') as file:\n"
        "    print(json.dumps([os.getpid(), launcher.__file__]), file=file)\n"
    )
    (project / f"{module}.py").write_text((PLUGINS / f"{module}.py").read_text() + witness)

    ranks = "hardware.nproc_per_node=2"
    launch(site, "--config-dir", project, "env=mine", "schedule=debug", ranks, "hydra.run.dir=run")
    copies = dict(map(json.loads, imports.read_text().splitlines()))
    assert list(copies.values()) == [str(site / "launcher" / "__init__.py")] * 3  # and two ranks

    # Neither needs --config-dir: the run remembers where its plug-ins are.
    launch(site, "resume=run", "schedule.n_trajectories=160", "hardware.nproc_per_node=1")
    launch(site, "mode=sample", "run=run", "sample.n=100", "hydra.run.dir=drawn")
    assert column("run", "iteration") == list(range(1, 11))
    rows = pl.read_parquet("drawn/samples/*.parquet")
    assert len(rows) == 100
    assert rows["log_reward"].to_list() == [log_reward(x) for x in rows["object"].to_list()]
