"""The memory finder's probes, and what happens when a GPU runs out later."""

import re
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import launcher
from launcher.distributed.ranks import Ranks
from launcher.training.memory import cpu_probe, gpu_probe, machine_memory
from support.runs import PLUGINS, TINY, column, train
from support.tasks import config_of, gradients, task_of

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MIB = 2**20


def test_the_cpu_probe_sees_each_trials_own_peak():
    probe = cpu_probe(lambda size: np.ones(size * MIB, np.uint8))
    large, small = probe(200).peak, probe(50).peak
    assert large - small == pytest.approx(150 * MIB, abs=10 * MIB)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "4096"}),
        ("3:cpu:/x\n2:memory:/job", {"memory/job/memory.limit_in_bytes": "4096"}),
        ("0::/outside/our/view", {"memory.max": "4096"}),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path):
    assert machine_memory(tmp_path) == psutil.virtual_memory().total
    contents = {"proc/self/cgroup": membership} | {
        f"sys/fs/cgroup/{k}": v for k, v in files.items()
    }
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert machine_memory(tmp_path) == 4096


def test_unequal_ranks_agree_on_the_smallest_size(capfd):
    greedy = "+env.reward._target_=memory_hungry.too_much_for_rank_1"
    job = (greedy, "schedule.batch_size=40", "schedule.n_trajectories=40")
    auto = ("hardware.micro_batch_size=auto", "hardware.nproc_per_node=2")
    assert train("run", *TINY, *job, *auto, config_dir=PLUGINS)["micro_batch_size"] == 6
    # Rank 0 tried its whole share, and logged that trial's size, memory and time.
    assert re.search(r"^ +20 +\d+ MiB +[\d.]+ s$", capfd.readouterr().out, re.MULTILINE)


def test_it_says_when_one_trajectory_does_not_fit():
    with pytest.raises(launcher.LauncherError, match="one trajectory does not fit"):
        train("run", *TINY, "hardware.micro_batch_size=auto", "hardware.memory_limit=10MiB")


def test_a_rank_that_runs_out_halves_its_micro_batch_and_strands_nobody(capfd):
    job = (*TINY[:1], "log.every=1", "hardware.precision=fp64", "schedule.n_trajectories=80")
    for folder, room in (("roomy", 1000), ("cramped", 12)):
        Path(f"{folder}-conf/policy").mkdir(parents=True)
        Path(f"{folder}-conf/policy/mine.yaml").write_text(
            f"_target_: memory_hungry.Cramped\nstates_on_rank_1: {room}\n"
        )
        where = ("policy=mine", f"plugin_path=[{PLUGINS}]", "hardware.nproc_per_node=2")
        train(folder, *job, *where, config_dir=f"{folder}-conf")
    assert "Rank 1 ran out of GPU memory at micro-batch 8" in capfd.readouterr().err
    for name in ("train/loss", "train/grad_norm"):
        assert column("cramped", name) == pytest.approx(column("roomy", name), abs=1e-9)


@needs_gpu
def test_the_gpu_probe_measures_and_survives_running_out():
    device = torch.device("cuda:0")
    probe = gpu_probe(lambda size: torch.ones(size * MIB, dtype=torch.uint8, device=device), device)
    assert probe(2**22).peak is None
    assert probe(512).peak - probe(128).peak == pytest.approx(384 * MIB, abs=24 * MIB)


@needs_gpu
def test_a_gpu_learns_what_the_cpu_does_with_the_finder_on():
    job = (*TINY, "hardware.precision=fp64", "schedule.n_trajectories=160", "algorithm.epsilon=0.1")
    train("cpu", *job)
    gpu = ("hardware.device=auto", "hardware.nproc_per_node=1", "hardware.micro_batch_size=auto")
    assert train("gpu", *job, *gpu)["micro_batch_size"] == 16
    assert column("gpu", "train/loss") == pytest.approx(column("cpu", "train/loss"), abs=1e-8)


@needs_gpu
def test_a_captured_rollout_follows_new_weights_and_draws():
    from launcher.gflownet.engine import Draw

    found = {}
    for device in ("cpu", "cuda:0"):
        config = config_of(*TINY, "hardware.precision=fp64", "fast_path=tensor")
        with task_of(config, ranks=Ranks(device=torch.device(device))) as task:
            task._engine.sample(range(8), Draw(1))
            task.parameters.values.mul_(3)
            batch, _ = task._engine.sample(range(8, 16), Draw(2, epsilon=0.1))
            task._engine.backward(batch, task._objective.count(batch.lengths))
            found[device] = batch.actions.tolist(), gradients(task)
    torch.testing.assert_close(found["cuda:0"], found["cpu"])
