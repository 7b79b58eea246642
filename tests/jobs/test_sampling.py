"""mode=sample, mode=evaluate and the Python API, on one run of the main job."""

import csv
import hashlib
import itertools
import math
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import launcher
from launcher.jobs.sample_summary import DistinctCounter, mean_distance
from support.runs import QUIET, ROOT, SIX6, TINY, needs_six6, train


def reward(point):
    """On the 8 x 8 grid, cells 0, 1, 6 and 7 are in a corner, and 1 and 6 on the band of modes."""
    return 0.1 + 0.5 * (set(point) <= {0, 1, 6, 7}) + 2.0 * (set(point) <= {1, 6})


def samples(folder):
    return pl.read_parquet(f"{folder}/samples/*.parquet")


def top(folder):
    with Path(folder, "top.csv").open() as file:
        return list(csv.DictReader(file))


def digest(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(folder, "+experiment=hypergrid")
    return folder


def test_samples_follow_the_target_and_leave_the_run_alone(trained):
    before = digest(trained)
    job = ("mode=sample", f"run={trained}", "sample.n=200K", "sample.top_k=20")
    metrics = train("out", *job)["metrics"]
    frame = samples("out")
    assert frame.columns == ["index", "object", "log_reward", "log_pf"]
    assert frame["index"].to_list() == list(range(200_000))

    counts = {tuple(o): (n, r) for o, r, n in frame.group_by("object", "log_reward").len().rows()}
    assert len(counts) == metrics["sample/distinct"] == 64
    assert all(math.exp(r) == pytest.approx(reward(point)) for point, (_, r) in counts.items())
    assert sum(abs(n / 200_000 - reward(point) / 22.4) for point, (n, _) in counts.items()) < 0.03
    mean = sum(n * reward(point) for point, (n, _) in counts.items()) / 200_000
    assert metrics["sample/mean_reward"] == pytest.approx(mean)
    # Only one trajectory ends at the origin, so its probability is the origin's.
    at_origin = frame.filter(pl.col("object").list.sum() == 0)["log_pf"].exp()
    assert at_origin.to_numpy() == pytest.approx(0.6 / 22.4, abs=1e-3)

    first = {}
    for index, point, log_reward, _ in frame.head(20_000).rows():
        first.setdefault(str(point), (-log_reward, index))
    assert [row["object"] for row in top("out")] == sorted(first, key=first.get)[:20]
    assert metrics["sample/top_k_reward"] == pytest.approx((4 * 2.6 + 12 * 0.6 + 4 * 0.1) / 20)
    assert digest(trained) == before


def test_the_rows_depend_on_neither_ranks_nor_engine_nor_shards():
    train(
        "run", "env=sequence", "policy.hidden_dim=16", "schedule=debug", "hardware.precision=fp64"
    )
    job = ("mode=sample", "run=run", "sample.n=1000", "sample.temperature=0.5")
    train("one", *job)
    train("three", *job, "hardware.nproc_per_node=3", "sample.shard_size=130")
    train("torchgfn", *job, "engine=torchgfn", "hardware.micro_batch_size=300")
    in_python = launcher.load("run").sample(1000, temperature=0.5)
    expected = samples("one")
    assert expected["object"].str.contains("^[ACGT]{6}$").all()
    for frame in (samples("three"), samples("torchgfn"), in_python):
        assert frame.drop("log_pf").equals(expected.drop("log_pf"))
        np.testing.assert_allclose(frame["log_pf"], expected["log_pf"], atol=1e-10)
    assert top("three") == top("one")


def test_an_interrupted_job_resumes_with_no_gap_or_repeat():
    plugins = ROOT / "tests" / "plugins"
    job = (*TINY, "+env.reward._target_=interrupted.killed_once", "schedule=debug")
    train("run", *job, config_dir=plugins)
    sampling = ("mode=sample", "run=run", "sample.n=2000", "sample.shard_size=100")
    train("whole", *sampling)
    Path("kill").touch()
    with pytest.raises(launcher.LauncherError, match="Rank 1 was killed"):
        train("cut", *sampling, "hardware.nproc_per_node=2")
    written = {path: path.stat().st_mtime_ns for path in Path("cut/samples").glob("*.parquet")}
    assert 14 <= len(written) < 20
    launcher.run("resume=cut", "hardware.nproc_per_node=3")
    assert samples("cut").equals(samples("whole"))
    assert {path: path.stat().st_mtime_ns for path in written} == written


def test_samples_of_two_checkpoints_never_mix():
    train("run", *TINY, "schedule=debug")
    train("out", "mode=sample", "run=run", "sample.n=10")
    launcher.run("resume=run", "schedule.n_trajectories=96")
    with pytest.raises(launcher.ConfigError, match=r"its last checkpoint\) has changed"):
        train("out", "mode=sample", "run=run", "sample.n=10")


def test_evaluate_gives_the_runs_own_figures(trained):
    before = digest(trained)
    expected = {
        k: v for k, v in launcher.load(trained).metrics[-1].items() if k.startswith("eval/")
    }
    metrics = train("out", "mode=evaluate", f"run={trained}")["metrics"]
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert digest(trained) == before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("env.height=9",), "env.height was 8, and is now 9"),
        (("policy=tabular",), "policy.name was mlp, and is now tabular"),
    ],
)
def test_a_run_cannot_be_read_as_something_else(trained, overrides, message):
    with pytest.raises(launcher.ConfigError, match=message):
        train("out", "mode=sample", f"run={trained}", *overrides)


def test_a_run_with_no_checkpoint_or_a_changed_table_is_refused():
    Path("scores.csv").write_text("sequence,score\nAB,1\nBA,2\n")
    train("run", "env=sequence", "env.table=scores.csv", "schedule=debug")
    Path("scores.csv").write_text("sequence,score\nAB,2\nBA,1\n")
    with pytest.raises(launcher.ConfigError, match=r"env.table has changed"):
        train("out", "mode=sample", "run=run")
    with pytest.raises(launcher.ConfigError, match=r"env.table has changed"):
        launcher.load("run").sample(1)
    shutil.rmtree("run/checkpoints")
    with pytest.raises(launcher.ConfigError, match="has no checkpoint"):
        train("out", "mode=evaluate", "run=run")


def test_python_gets_torchgfns_own_modules(trained):
    from gfn.gflownet import TBGFlowNet

    run = launcher.load(trained)
    assert isinstance(run.model, TBGFlowNet)
    assert run.model.loss(run.env, run.model.sample_trajectories(run.env, 64)).item() < 1e-3
    assert run.sample(5, start=3)["object"].equals(run.sample(8)["object"][3:])
    assert (run.summary["status"], run.config.env.height) == ("finished", 8)


def test_calls_in_one_process_leave_nothing_behind():
    def state():
        return torch.get_default_dtype(), torch.get_num_threads(), torch.rand(1).item()

    torch.manual_seed(5)
    expected = state()
    torch.manual_seed(5)
    job = (*TINY, "schedule=debug", "wandb.mode=disabled", "hardware.precision=fp64")
    first, second = (launcher.run(*job, "hardware.threads=3", quiet=True) for _ in range(2))
    assert state() == expected
    assert first["folder"] != second["folder"]
    assert first["metrics"]["train/loss"] == second["metrics"]["train/loss"]


def test_a_quiet_call_is_quiet_on_every_rank(capfd):
    launcher.run(*QUIET, *TINY, "schedule=debug", "hardware.nproc_per_node=2", quiet=True)
    assert capfd.readouterr().out == ""


def test_distinct_objects_are_exact_up_to_the_cap_and_estimated_beyond():
    counter = DistinctCounter(capacity=10_000)
    for _ in range(2):
        counter.add(pl.Series([[n, 1] for n in range(10_000)]))
    assert (counter.exact, counter.count()) == (True, 10_000)
    counter.add(pl.Series([[n, 1] for n in range(90_000)]))
    assert not counter.exact
    assert counter.count() == pytest.approx(90_000, rel=0.04)


def test_diversity_is_the_mean_distance_between_pairs():
    assert mean_distance(["ACG", "ATG", "A"]) == pytest.approx((1 + 2 + 2) / 3)
    points = np.random.default_rng(0).integers(9, size=(7, 3))
    distances = [abs(a - b).sum() for a, b in itertools.combinations(points, 2)]
    assert mean_distance(points.tolist()) == pytest.approx(np.mean(distances))


@pytest.mark.extended
@needs_six6
def test_six6_is_learned_and_its_best_binders_found():
    columns = ("env.sequence_column=8-mer", "env.score_column=E-score")
    metrics = train("run", "+experiment=sequence", f"env.table={SIX6}", *columns)["metrics"]
    assert metrics["eval/l1"] <= 0.40
    assert metrics["eval/mean_reward"] >= 0.29

    train("out", "mode=sample", "run=run", "sample.n=5K")
    lines = [line.split("\t") for line in SIX6.read_text().splitlines()[1:]]
    scores = {sequence: float(line[2]) for line in lines for sequence in line[:2]}
    cut = sorted(scores.values())[-655]
    found = [row["object"] for row in top("out")]
    assert len(set(found)) == 100
    assert all(scores[sequence] >= cut for sequence in found)
    ranked = samples("out").sort(["log_reward", "index"], descending=[True, False])
    assert found == list(dict.fromkeys(ranked["object"]))[:100]
