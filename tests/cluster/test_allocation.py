"""What a job asks Slurm for, and what it reads from Slurm's environment."""

import pytest

from launcher import ConfigError
from launcher.config.compose import to_config
from launcher.entry.command import Command
from launcher.launch.placement import Placement, given_placement
from launcher.launch.slurm import allocation


def configs(*jobs):
    return [to_config(Command(("cluster=slurm", *job.split())).compose())[0] for job in jobs]


@pytest.mark.parametrize(
    ("jobs", "nodes", "tasks", "cpus", "gpus"),
    [
        (["hardware=cpu"], 1, 1, 1, None),
        (
            ["hardware.nproc_per_node=2", "hardware.nproc_per_node=3 hardware.threads=2"],
            1,
            1,
            6,
            None,
        ),
        (["hardware=h100"], 1, 1, 8, 8),
        (
            ["hardware=h100 hardware.nproc_per_node=5 replay=fifo replay.num_remote_buffers=1"],
            1,
            1,
            5,
            4,
        ),
        (["hardware=mi300x hardware.nnodes=4 hardware.threads=6"], 4, 8, 6, 8),
    ],
)
def test_the_allocation_follows_the_hardware(jobs, nodes, tasks, cpus, gpus):
    expected = {
        "nodes": nodes,
        "tasks_per_node": tasks,
        "cpus_per_task": cpus,
        "gpus_per_node": gpus,
    }
    assert allocation(configs(*jobs)) == expected


def test_an_array_has_one_shape():
    with pytest.raises(ConfigError, match=r"hardware\.nnodes.*a sweep for each size"):
        allocation(configs("hardware.nnodes=1", "hardware.nnodes=2"))


def test_a_task_finds_its_place_on_uneven_nodes(monkeypatch):
    place = {
        "STEP_NUM_TASKS": 8,
        "STEP_TASKS_PER_NODE": "3(x2),2",
        "NODEID": 2,
        "PROCID": 7,
        "LOCALID": 1,
    }
    for name, value in place.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert given_placement() == Placement(7, 8, 1, 2, "srun")


def test_a_batch_script_without_srun_is_one_process(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "2")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert given_placement() is None
