import itertools
import math

import pytest
import torch

import launcher
from support.runs import PLUGINS, column, train, weights

EXACT = ("schedule=debug", "hardware.precision=fp64", "eval.n_samples=8")
SPLIT = ("hardware.nproc_per_node=2", "hardware.micro_batch_size=3")


def job(folder, *overrides):
    return train(folder, *overrides, config_dir=PLUGINS)["metrics"]


def test_a_users_environment_learns_its_target():
    tuning = ("schedule.n_trajectories=4K", "schedule.batch_size=32", "algorithm.lr=0.01")
    metrics = job("run", "env=purse", "policy.hidden_dim=32", "algorithm.lr_log_z=0.3", *tuning)
    totals = [a + 2 * b + 5 * c for a, b, c in itertools.product(range(8), repeat=3)]
    log_z = math.log(sum(math.exp(total / 2) for total in totals if total <= 7))
    assert metrics["eval/log_z_error"] == pytest.approx(
        abs(metrics["train/log_z"] - log_z), abs=1e-5
    )
    assert metrics["eval/l1"] < 0.25


@pytest.mark.parametrize(
    "overrides",
    [
        "env=purse policy=gated algorithm=scaled_tb",
        "env=purse policy=gated algorithm=own_db",
        pytest.param("env=purse policy=gated algorithm=modified_db", marks=pytest.mark.extended),
        "env=own_conditional policy=gated algorithm=scaled_tb",
        pytest.param("env=own_graph policy=gated algorithm=subtb", marks=pytest.mark.extended),
        pytest.param("env=gc_rich policy=gated algorithm=fm", marks=pytest.mark.extended),
    ],
)
def test_plug_ins_learn_the_same_on_any_layout(overrides):
    assert "eval/l1" in job("one", *overrides.split(), *EXACT)
    job("two", *overrides.split(), *EXACT, *SPLIT)
    torch.testing.assert_close(weights("two"), weights("one"), rtol=0, atol=1e-8)


def test_a_users_loss_is_the_one_that_is_minimised():
    job("plain", *EXACT)
    job("scaled", "algorithm=scaled_tb", *EXACT)
    assert column("scaled", "train/loss")[0] == pytest.approx(3 * column("plain", "train/loss")[0])


def test_a_continuous_environment_trains_with_a_users_estimator():
    tuning = ("schedule.n_trajectories=3K", "algorithm.lr=0.1")
    metrics = job("run", "env=jump", "policy=jump", *tuning, "hardware.nproc_per_node=2")
    assert metrics["train/log_z"] == pytest.approx(math.log(3), abs=0.05)
    assert metrics["eval/log_z_error"] < 0.05


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=purse env._target_=purs.Purse", r"env._target_: cannot import purs.Purse"),
        ("env=purse +env.colour=red", r"env: purse.Purse could not be built.*colour"),
        ("env=jump env._target_=torch.nn.ReLU", r"torch.nn.ReLU gave a ReLU, which is not a gfn"),
        ("env=jump", r"policy: own_models.Jump is continuous"),
        ("env=jump policy=jump algorithm.epsilon=0.1", r"algorithm.epsilon: .* takes no epsilon"),
        ("env=purse policy=tabular", r"policy: a table needs"),
        ("policy=gated policy._target_=own_models.TooWide", r"own_models.TooWide.*output shape"),
        ("policy=gated policy._target_=builtins.dict", r"builtins.dict gave a dict"),
        ("algorithm=own_db algorithm.mean_over=trajectories", r"Set algorithm.mean_over=transit"),
        ("algorithm=own_db algorithm._target_=own_models.Gated", r"has no `pf` argument"),
    ],
)
def test_a_bad_target_is_named(overrides, message):
    with pytest.raises(launcher.ConfigError, match=message):
        job("run", *overrides.split(), *EXACT)


def test_an_error_inside_a_users_package_is_shown_where_it_is(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "__init__.py").touch()
    (tmp_path / "lab" / "assay.py").write_text("\nimport a_missing_dependency\n")
    with pytest.raises(launcher.ConfigError, match=r"a_missing_dependency.*assay.py, line 2"):
        train("run", "env.reward={_target_:lab.assay.score}", config_dir=tmp_path)


def test_two_folders_may_each_have_a_module_of_one_name(tmp_path):
    for value in (1, 2):
        folder = tmp_path / f"project{value}"
        folder.mkdir()
        (folder / "namesake.py").write_text(f"def score(rows): return [{value}] * len(rows)")
        reward = "env.reward={_target_:namesake.score}"
        metrics = train(f"run{value}", reward, *EXACT, config_dir=folder)["metrics"]
        assert metrics["train/mean_reward"] == pytest.approx(math.exp(value))
