import json
from collections import Counter

import numpy as np
import pytest

import launcher
from launcher.config.options import Target
from launcher.envs.user_reward import UserReward
from launcher.plugins import importable
from support.runs import PLUGINS, train

SHORT = ("schedule=debug", "policy.hidden_dim=16", "eval.n_samples=8")


def own(name, **arguments):
    items = "".join(f",{key}:'{value}'" for key, value in arguments.items())
    return f"env.reward={{_target_:own_rewards.{name}{items}}}"


def asked(folder):
    lines = (line for file in folder.glob("*.jsonl") for line in file.read_text().splitlines())
    return [tuple(json.loads(line)) for line in lines]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["env=gc_rich"], lambda string: sum(letter in "GC" for letter in string) / 2),
        (
            ["env=bit_sequence", "env.length=6", "env.word_size=2", own("ones")],
            lambda s: s.count("1"),
        ),
        *(
            ([f"env={name}", own("row_sum")], lambda row: sum(row) / 2)
            for name in ("hypergrid", "ising", "set_addition", "binary_tree", "graph")
        ),
        (["env=bayesian_structure", "env.n_nodes=3", own("row_sum")], lambda row: sum(row) / 2),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_reward_alone_is_enough_for_a_built_in_space(overrides, expected):
    train("run", *overrides, *SHORT, config_dir=PLUGINS)
    samples = launcher.load("run").sample(20)
    assert samples["log_reward"].to_list() == [expected(x) for x in samples["object"].to_list()]


@pytest.mark.parametrize(
    "algorithm",
    [
        "log_variance",
        pytest.param("tb", marks=pytest.mark.extended),
        pytest.param("fm", marks=pytest.mark.extended),
    ],
)
def test_a_reward_is_called_once_for_each_trajectory(tmp_path, algorithm):
    """Neither micro-batches nor replay call it again: 80 more trajectories are 80 more calls."""
    calls = []
    for budget in (80, 160):
        folder = tmp_path / str(budget)
        folder.mkdir()
        options = ("hardware.nproc_per_node=2", "hardware.micro_batch_size=3", "replay=fifo")
        train(
            folder / "run",
            *(own("Recorded", folder=folder), f"algorithm={algorithm}", "replay.warmup=0"),
            *(*SHORT, *options, "eval.max_states=0", f"schedule.n_trajectories={budget}"),
            config_dir=PLUGINS,
        )
        calls.append(len(asked(folder)))
    assert calls[1] - calls[0] == 80


def test_with_a_cache_a_job_asks_about_each_object_once(tmp_path):
    overrides = (own("Recorded", folder=tmp_path), "env.reward_cache=64", "algorithm=modified_db")
    train("run", *overrides, *SHORT, config_dir=PLUGINS)
    counts = Counter(asked(tmp_path))
    assert len(counts) == 64
    assert max(counts.values()) <= 2  # the trial step before the job has a cache of its own


def test_the_cache_drops_what_was_used_longest_ago(tmp_path):
    with importable([PLUGINS]):
        cached = UserReward(Target("own_rewards.Recorded", {"folder": tmp_path}), cache_size=2)
    for batch in ([1, 2, 1], [3], [1], [2], [4, 5, 6, 4]):
        assert cached(np.array(batch)[:, None]).tolist() == [value / 2 for value in batch]
    assert [row[0] for row in asked(tmp_path)] == [1, 2, 3, 2, 4, 5, 6]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("column", r"own_rewards.column returned shape \(2, 1\) for 2 objects.*\[7, 7\]"),
        ("raises", r"own_rewards.raises failed.*\[7, 7\].*assay is down.*own_rewards.py, line"),
        ("row_sun", r"own_rewards.py has no row_sun. Did you mean row_sum"),
    ],
)
def test_a_bad_reward_is_refused_before_any_rank_starts(name, message):
    with pytest.raises(launcher.ConfigError, match=message):
        train("run", own(name), *SHORT, config_dir=PLUGINS)


def test_a_nan_on_a_rank_names_the_target_and_the_object():
    with pytest.raises(launcher.LauncherError, match=r"nan_at_one_one gave .* nan for \[1, 1\]"):
        train("run", own("nan_at_one_one"), *SHORT, "hardware.nproc_per_node=2", config_dir=PLUGINS)
