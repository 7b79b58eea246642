"""Ranks that the launcher starts on this machine."""

import ipaddress
import os
from pathlib import Path

import psutil
import pytest

from launcher import ConfigError
from launcher.config.schema import Config
from launcher.distributed.topology import Topology
from launcher.jobs.job import Slot
from launcher.launch import resources
from launcher.launch.placement import Placement
from support import faulty, runs
from support.faulty import ARGUMENTS, TWO_RANKS
from support.launches import launched
from support.namespaces import two_nodes


def listening(processes):
    sockets = (socket for process in processes for socket in process.net_connections())
    return [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN]


def test_one_rank_needs_no_child_and_no_port(cue):
    stuck = cue("sleep")
    with launched(*ARGUMENTS) as job:
        assert stuck.wait() == job.pid
        assert len(job.family()) == 1
        assert listening(job.family()) == []


def test_one_machine_listens_on_loopback_only(cue):
    stuck = cue("sleep")
    with launched(*ARGUMENTS, TWO_RANKS) as job:
        stuck.wait()
        addresses = listening(job.family())
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)


@pytest.mark.extended
def test_loopback_even_where_the_host_name_has_another_address(cue):
    stuck = cue("sleep")
    with two_nodes() as (node, _):
        script = f'hostname {node.address} && exec "$@"'
        line = ["unshare", "--uts", "sh", "-c", script, "-", *runs.command(*ARGUMENTS, TWO_RANKS)]
        with runs.started(node.command(line), "log"):
            table = Path(f"/proc/{stuck.wait()}/net/tcp").read_text().splitlines()[1:]
    listeners = {row.split()[1].split(":")[0] for row in table if row.split()[3] == "0A"}
    assert listeners == {"0100007F"}  # 127.0.0.1


@pytest.mark.parametrize(
    ("cores", "ranks", "jobs", "threads"),
    [(16, 1, 1, 16), (16, 3, 1, 5), (16, 2, 4, 2), (2, 3, 2, 1)],
)
def test_cores_are_divided_among_ranks_and_jobs(monkeypatch, cores, ranks, jobs, threads):
    monkeypatch.setattr(resources, "usable_cores", lambda: cores)
    place = Placement(0, ranks, 0, ranks)
    share = resources.resources_of(Config(), Topology(ranks, ranks), place, [], Slot(0, jobs))
    assert share.threads == threads


def test_ranks_really_run_on_their_share_of_the_cores(cue):
    shares = {}
    for ranks in (1, 2):
        watch = cue("crawl", iteration=1, rank=ranks - 1, seconds=0, once=True)
        layout = (f"hardware.nproc_per_node={ranks}", "hardware.threads=null")
        faulty.train(f"run-{ranks}", "schedule=debug", *layout)
        shares[ranks] = watch.met()["threads"]
    assert shares[1] <= len(os.sched_getaffinity(0))
    assert shares[2] == max(1, shares[1] // 2)


def test_slurm_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert resources.usable_cores() == 1


@pytest.mark.parametrize(
    ("gpus", "jobs", "shares"),
    [(4, 2, [[0, 1], [2, 3]]), (5, 2, [[0, 1], [2, 3]]), (2, 3, [[0], [1], [0]]), (0, 2, [[], []])],
)
def test_gpus_are_divided_among_jobs(gpus, jobs, shares):
    assert [resources.divide_gpus(gpus, Slot(n, jobs)) for n in range(jobs)] == shares


def test_each_trainer_gets_a_gpu_and_a_buffer_rank_none():
    def device(rank, gpus):
        place = Placement(rank, 3, rank, 3)
        return resources.resources_of(Config(), Topology(3, 2), place, gpus, Slot()).device

    assert [device(rank, [2, 3]) for rank in range(3)] == ["cuda:2", "cuda:3", "cpu"]
    with pytest.raises(ConfigError, match=r"hardware\.nproc_per_node: .* has 1 GPU"):
        device(1, [0])


def test_several_nodes_need_a_starter():
    with pytest.raises(ConfigError, match=r"hardware\.nnodes: .*cluster=slurm, or torchrun"):
        runs.train("run", "hardware.nnodes=2")
    assert not Path("run").exists()
