"""Agents on real ranks. Expected weights are worked by hand."""

import numpy as np
import pytest
import torch

import launcher
from launcher.training.sync import donor_weights
from support.agents import on_ranks
from support.runs import TINY, checkpoint, column, rows, train, weights


def share(ranks, overrides, log_z, scores, iterations):
    """Give agent a the value log_z[a] in every weight, feed in scores, and look at it."""
    from launcher.jobs.assembly import build_task
    from launcher.training.trainer import Trainer
    from support.tasks import config_of

    if not ranks.is_trainer:
        return None
    config = config_of(*TINY, *overrides)
    trainer = Trainer(config, ranks, build_task(config, ranks), None)
    values = trainer.task.parameters.values
    values.fill_(log_z[ranks.agent_index])
    trainer.adam.step(0.0, 0.0)
    history = []
    for iteration in range(1, iterations + 1):
        trainer.sync.after_iteration(iteration, np.array(scores, dtype=float), last=False)
        history.append(trainer.task.model.logZ.item())
    return {
        "log_z": history,
        "bias": trainer.task.model.pf.module.last_layer.bias[0].item(),
        "adam_steps": trainer.adam.state_dict()["steps"],
        "epsilon": trainer.sync.exploration.epsilon,
    }


@pytest.mark.parametrize(("trainers", "buffers"), [(2, 0), (2, 1), (2, 2), (3, 1)])
def test_one_and_three_average_to_two_whatever_the_other_ranks(trainers, buffers):
    held = on_ranks(
        share, trainers, 2, buffers, ["sync=average", "sync.every=2"], [1, 3], [0, 0], 2
    )
    before = [1, 3] if trainers == 2 else [1, 1, 3]
    assert [rank["log_z"] for rank in held[:trainers]] == [[value, 2] for value in before]
    assert [rank["bias"] for rank in held[:trainers]] == [2] * trainers


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), 4.0),  # (2 + 6) / 2
        (("sync.weighting=rank", "sync.momentum=0.25"), 5.0),  # 10/4 + 3/4 * (2 * 2 + 6) / 3
    ],
)
def test_selective_replaces_the_worst_with_the_others(options, expected):
    overrides = ["sync=selective", "sync.every=2", *options]
    held = on_ranks(share, 3, 3, 0, overrides, [2, 10, 6], [-1, -9, -2], 2)
    np.testing.assert_allclose([r["log_z"] for r in held], [[2, 2], [10, expected], [6, 6]], 1e-6)
    assert [rank["adam_steps"] for rank in held] == [1, 0, 1]


def test_a_threshold_waits_for_the_warm_up_and_the_cool_down():
    trigger = ["sync.share=0", "sync.threshold=-5", "sync.warmup=2", "sync.cooldown=3"]
    overrides = ["sync=selective", *trigger, "sync.momentum=0.5", "sync.reset_optimizer=false"]
    good, bad = on_ranks(share, 2, 2, 0, overrides, [0, 8], [-6, -9], 6)
    assert bad["log_z"] == [8, 4, 4, 4, 2, 2]
    assert good["log_z"] == [0] * 6  # below the threshold too, but the best there is
    assert bad["adam_steps"] == 1


def test_a_replaced_agent_can_start_over_and_explore_anew():
    overrides = ["sync=selective", "sync.every=1", "sync.epsilon_range=[0.1,0.5]"]
    kept = on_ranks(share, 2, 2, 0, overrides, [5, 7], [0, -1], 1)
    anew = on_ranks(
        share, 2, 2, 0, [*overrides, "sync.restart=true", "sync.redraw=true"], [5, 7], [0, -1], 1
    )
    assert (kept[1]["log_z"], anew[1]["log_z"]) == ([5], [0])
    assert 0 < abs(anew[1]["bias"]) <= 0.25  # torch's range for a layer with 16 inputs
    epsilons = [rank["epsilon"] for rank in (*kept, *anew)]
    assert epsilons[0] == epsilons[2]
    assert len(set(epsilons)) == 3
    assert all(0.1 <= epsilon <= 0.5 for epsilon in epsilons)


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [
        ("uniform", [1 / 3, 0, 1 / 3, 1 / 3]),
        ("rank", [2 / 6, 0, 3 / 6, 1 / 6]),
        ("softmax", [2 / 8, 0, 5 / 8, 1 / 8]),
        ("best", [0, 0, 1, 0]),
    ],
)
def test_weightings(weighting, expected):
    np.testing.assert_allclose(donor_weights(np.log([2, 0.1, 5, 1]), [1], weighting), expected)


def test_weights_differ_between_averages_and_agree_after_one(tmp_path):
    often = ("sync=average", "sync.every=3", "checkpoint.every=1", "checkpoint.keep=9")
    train("run", *TINY, *often, "schedule=debug", "hardware.nproc_per_node=2")
    agree = []
    for path in sorted((tmp_path / "run" / "checkpoints").iterdir()):
        first, second = (agent["model"] for agent in torch.load(path)["agents"])
        agree.append(all(torch.equal(first[name], second[name]) for name in first))
    assert agree == [False, False, True, False, True]  # the last iteration averages too


def test_an_agent_of_two_trainers_learns_what_one_of_one_does():
    job = (*TINY, "sync=average", "sync.every=2", "sync.num_agent_groups=2", "algorithm=db")
    job += ("hardware.precision=fp64", "schedule=debug")
    train("two", *job, "hardware.nproc_per_node=2")
    train("four", *job, "hardware.nproc_per_node=4")
    torch.testing.assert_close(weights("four"), weights("two"), rtol=0, atol=1e-9)
    assert column("four", "env_steps") == column("two", "env_steps")


def test_the_run_stands_for_its_best_agent(capfd):
    job = ("sync=selective", "sync.every=4", "sync.temperature_range=[1,5]", "sync.score=reward")
    train("run", *TINY, *job, "schedule.n_trajectories=160", "hardware.nproc_per_node=2")
    last = rows("run")[-1]
    best = int(last["agents/1/score"] > last["agents/0/score"])
    assert last["sync/lead_agent"] == checkpoint("run")["lead_agent"] == best
    assert last["eval/l1"] == last[f"agents/{best}/l1"] != last[f"agents/{1 - best}/l1"]
    assert launcher.load("run").evaluate()["eval/l1"] == pytest.approx(last["eval/l1"])
    assert last["sync/replacements"] == capfd.readouterr().out.count("takes an average") == 2
