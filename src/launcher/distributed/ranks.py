"""One process's place in a job: its rank, its device and the groups that it belongs to."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta

import torch
import torch.distributed as dist

from launcher.distributed.group import Group, with_peers
from launcher.distributed.topology import Topology

# Ranks start at their own pace (imports, tables, compilation), however short the timeout.
MIN_START_UP_SECONDS = 60.0


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    topology: Topology = field(default_factory=Topology)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    local_size: int = 1  # ranks that share this machine's memory
    world: Group = field(default_factory=Group)
    trainers: Group = field(default_factory=Group)
    agent: Group = field(default_factory=Group)  # the trainers that share this rank's model

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def is_trainer(self) -> bool:
        return self.rank < self.topology.num_training_ranks

    @property
    def leads_agent(self) -> bool:
        return self.rank == self.agent.ranks[0]

    @property
    def agent_index(self) -> int:
        return self.topology.agent_of(self.rank)


@contextmanager
def connect(
    store: dist.Store | None,
    rank: int,
    topology: Topology,
    *,
    device: torch.device,
    local_size: int,
    nccl: bool,
    timeout: float,
) -> Iterator[Ranks]:
    """Initialise torch.distributed through `store`. A single rank needs none."""
    if topology.world_size == 1:
        yield Ranks(device=device, local_size=local_size)
        return

    def subgroup(members: range) -> Group:
        if len(members) == 1:
            return Group(members)
        handle = with_peers(dist.new_group, list(members), timeout=timedelta(seconds=timeout))
        return Group(members, handle)

    with ExitStack() as stack:
        with _patient_threads():
            excepthook = sys.excepthook
            with_peers(
                dist.init_process_group,
                # Counters and checkpoints travel over gloo even where gradients travel over NCCL.
                "cpu:gloo,cuda:nccl" if nccl else "gloo",
                store=store,
                rank=rank,
                world_size=topology.world_size,
                timeout=timedelta(seconds=max(timeout, MIN_START_UP_SECONDS)),
            )
            sys.excepthook = excepthook  # torch wraps it anew for each job of a sweep
            stack.callback(dist.destroy_process_group)
            world = Group(range(topology.world_size))
            world.barrier()
            agent = trainers = subgroup(range(topology.num_training_ranks))
            if topology.num_agents > 1:
                # Every rank must take part in making every group, its own or not.
                agents = [subgroup(topology.trainers_of(a)) for a in range(topology.num_agents)]
                agent = next((group for group in agents if rank in group.ranks), trainers)
        yield Ranks(rank, topology, device, local_size, world, trainers, agent)


@contextmanager
def _patient_threads() -> Iterator[None]:
    """Threads started in the block do not take a core from a running thread when they wake.

    gloo's socket thread spins while a lock that it wants is held. With a rank on every core, it
    would push the holder off that core, and both would wait out a time slice.
    """
    with ExitStack() as stack:
        with suppress(AttributeError, OSError):  # Linux only, and not in every sandbox
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
