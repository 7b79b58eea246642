import pytest
from gfn.gym import GraphBuilding, Line

from launcher import ConfigError, check_env
from support.runs import PLUGINS, train


@pytest.fixture
def purses(monkeypatch):
    monkeypatch.syspath_prepend(PLUGINS)
    import broken_purses

    return broken_purses


def test_a_sound_environment_passes(purses):
    check_env(purses.Purse([1, 2, 5], 7))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("DeadEnd", r"the state \[\d, \d, \d\] allows no action"),
        ("FalselyStopsAnywhere", r"the state \[0, 0, 0\] cannot exit"),
        ("Endless", "has not ended after 40 steps"),
        ("NoExitColumn", r"forward_masks is torch.bool of shape \(100, 3\)"),
        ("TooManyParents", "does not lead to s0|no state leads to it by that action"),
        ("TooFewParents", "by action [12], which its backward mask forbids"),
        ("FalseTree", "has several parents"),
        ("WrongWayBack", "Make backward_step undo step"),
        ("Idle", r"comes back to the state \[0, 0, 0\]"),
        ("CrashingStep", r"step failed: KeyError: 'no such coin' \(.*broken_purses.py, line"),
        ("ZeroReward", r"gave the log-reward -inf for \[0, 0, 0\]"),
        ("ColumnReward", r"returned shape \(\d+, 1\)"),
    ],
)
def test_each_mistake_is_named(purses, name, message):
    with pytest.raises(ConfigError, match=message) as caught:
        check_env(getattr(purses, name)([1, 2, 5], 7))
    assert name in str(caught.value)


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(ConfigError, match=r"not a gfn\.env\.Env"):
        check_env(object())
    with pytest.raises(ConfigError, match=r"check_env\(env, policy=...\)"):
        check_env(Line([1.0], [1.0], 0.0))
    with pytest.raises(ConfigError, match="only graphs with fixed nodes"):
        check_env(GraphBuilding(2, 1, None))


def test_a_job_checks_the_environment_before_it_starts(tmp_path):
    broken = ("env=purse", "env._target_=broken_purses.TooManyParents", "hardware.nproc_per_node=2")
    with pytest.raises(ConfigError, match=r"broken_purses\.TooManyParents.*backward mask"):
        train(tmp_path / "run", *broken, config_dir=PLUGINS)
    assert not (tmp_path / "run" / "metrics.jsonl").exists()
