import json
from pathlib import Path

import pytest

from launcher.entry.cli import run_command_line
from support.runs import TINY, column, rows, train

STEPS = ("schedule.steps=0:16 1K:32 4K:64", "schedule.n_trajectories=10K")


def plan(*overrides):
    assert run_command_line(["mode=plan", "hydra.run.dir=plan", *overrides]) == 0
    return json.loads(Path("plan/plan.json").read_text())


@pytest.mark.parametrize(("ranks", "per_node"), [(1, [16, 32, 64]), (3, [5, 10, 21])])
def test_the_plan_and_the_run_agree(ranks, per_node):
    hardware = (f"hardware.nproc_per_node={ranks}", "hardware.micro_batch_size=8")
    planned = plan(*STEPS, *hardware)
    assert (planned["iterations"], planned["trajectories"]) == (251, 10_032)
    assert [list(stage.values()) for stage in planned["stages"]] == [
        [0, 16, per_node[0], 2 if ranks == 1 else 1, 63],
        [1000, 32, per_node[1], 4 if ranks == 1 else 2, 94],
        [4000, 64, per_node[2], 8 if ranks == 1 else 3, 94],
    ]
    summary = train("run", *TINY, *STEPS, *hardware)
    assert (summary["iterations"], summary["trajectories"]) == (251, 10_032)
    assert column("run", "batch_size") == [16] * 63 + [32] * 94 + [64] * 94
    assert sorted(set(column("run", "per_node_batch_size"))) == per_node


def test_a_trillion_trajectories_on_hardware_that_is_not_here():
    megatron = ("schedule.steps=0:768 250B:1536 500B:3072 750B:6144", "schedule.seq_length=4096")
    planned = plan(*megatron, "schedule.n_trajectories=1T", "hardware=h100", "hardware.nnodes=4")
    assert [s["start"] for s in planned["stages"]] == [0, 61_035_156, 122_070_312, 183_105_468]
    assert [s["per_node_batch_size"] for s in planned["stages"]] == [24, 48, 96, 192]
    assert 10**12 <= planned["trajectories"] < 10**12 + 6144


def test_what_only_the_run_can_decide_is_null():
    planned = plan("hardware.micro_batch_size=auto", "schedule.n_env_steps=1K")
    stage = planned["stages"][0]
    assert planned["iterations"] is stage["iterations"] is stage["micro_batches"] is None


def test_every_ranks_role_is_shown(capfd):
    plan("hardware.nproc_per_node=5", "replay=fifo", "replay.num_remote_buffers=1",
         "sync=average", "sync.num_agent_groups=2")  # fmt: skip
    shown = capfd.readouterr().out
    assert "ranks 0-1: trainer, agent 0, buffer on rank 4" in shown
    assert "ranks 2-3: trainer, agent 1, buffer on rank 4" in shown
    assert "rank 4: replay buffer" in shown


def test_a_stage_that_is_never_reached_gets_a_warning(capfd):
    plan("schedule.steps=0:16 1M:32")
    assert "the stage '1M:32' is never reached: the budget is 32,000" in capfd.readouterr().err


def test_the_retired_ramp_up_is_ignored_with_one_warning(capfd):
    ramp = ("schedule.batch_size=64", "schedule.rampup_batch_size=[16,16,300]")
    train("run", *TINY, *ramp, "schedule.n_trajectories=192", "hardware.nproc_per_node=2")
    assert column("run", "batch_size") == [64, 64, 64]
    assert "".join(capfd.readouterr()).count("0:16 100:32 200:48 300:64") == 1


def test_a_dropped_remainder_is_not_counted(capfd):
    dropped = ("schedule.remainder=drop", "hardware.nproc_per_node=3", "schedule.n_trajectories=45")
    train("three", *TINY, "hardware.precision=fp64", *dropped)
    assert "really samples 15 (3 x 5)" in capfd.readouterr().err
    assert column("three", "trajectories") == [15, 30, 45]
    train("one", *TINY, "hardware.precision=fp64", "schedule.batch_size=15", dropped[-1])
    for three, one in zip(rows("three"), rows("one"), strict=True):
        assert three["train/loss"] == pytest.approx(one["train/loss"], abs=1e-9)
