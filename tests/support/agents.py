"""Runs a test's function on real gloo ranks, forked from the launcher's fork server."""

import os
import tempfile
import traceback

import cloudpickle
import torch
import torch.distributed as dist

from launcher.distributed.ranks import connect
from launcher.distributed.topology import Topology
from launcher.launch.forkserver import CONTEXT, fork


def on_ranks(function, trainers, agents, buffers, *arguments):
    """Return what `function(ranks, *arguments)` gives on each rank."""
    topology = Topology(trainers + buffers, trainers, agents)
    # By value, because pytest's modules cannot be imported by name.
    call = cloudpickle.dumps((_by_value(function), arguments))
    with tempfile.TemporaryDirectory() as scratch:
        pipes = [CONTEXT.Pipe() for _ in range(topology.world_size)]
        processes = [
            fork(_main, call, rank, topology, f"{scratch}/store", theirs)
            for rank, (_, theirs) in enumerate(pipes)
        ]
        try:
            results = [ours.recv() if ours.poll(120) else (None, "no answer") for ours, _ in pipes]
        finally:
            for process in processes:
                process.kill()
                process.join()
    errors = [error for _, error in results if error]
    assert not errors, errors[0]
    return [result for result, _ in results]


def _by_value(function):
    names = {k: v for k, v in function.__globals__.items() if not k.startswith("__")}
    copy = type(function)(function.__code__, names, function.__name__, function.__defaults__)
    copy.__module__ = None
    return copy


def _main(call, rank, topology, store_path, pipe):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store = dist.FileStore(store_path, topology.world_size)
    try:
        function, arguments = cloudpickle.loads(call)
        place = {"device": torch.device("cpu"), "local_size": topology.world_size}
        with connect(store, rank, topology, **place, nccl=False, timeout=60) as ranks:
            result = function(ranks, *arguments)
            ranks.world.barrier()
        pipe.send((result, None))
    except Exception:
        pipe.send((None, traceback.format_exc()))
