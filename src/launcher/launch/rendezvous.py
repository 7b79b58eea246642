"""How ranks that torchrun or srun started agree on things before they have a process group."""

import json
import socket
import time
import uuid
from datetime import timedelta
from functools import cache
from typing import Any

import torch.distributed as dist

from launcher.distributed.group import with_peers
from launcher.errors import PeerLost
from launcher.launch.placement import Placement, srun_address

_PATIENCE = timedelta(minutes=30)


@cache
def _shared_store(placement: Placement) -> dist.Store:
    """One connection for the life of the process, whatever number of jobs it runs."""
    if placement.starter == "torchrun":
        meeting = dist.rendezvous("env://", placement.rank, placement.world_size, timeout=_PATIENCE)
        return next(meeting)[0]
    host, port = srun_address(placement)
    listener = None
    if placement.rank == 0 and placement.one_machine:
        # Left to itself, the store listens on every interface.
        listener = socket.create_server((host, port)).detach()
    return dist.TCPStore(
        host, port, placement.world_size, placement.rank == 0, _PATIENCE, master_listen_fd=listener
    )


class Rendezvous:
    """A meeting of all ranks, with keys that no earlier job or attempt has used."""

    def __init__(self, placement: Placement) -> None:
        self._rank, self._size = placement.rank, placement.world_size
        self._lasting = dist.PrefixStore("gfn-launcher", with_peers(_shared_store, placement))
        self.store = dist.PrefixStore(with_peers(self._fresh_prefix), self._lasting)

    def from_leader(self, name: str, value: Any) -> Any:
        if self._rank == 0:
            with_peers(self.store.set, name, json.dumps(value))
        return json.loads(with_peers(self.store.get, name))

    def from_all(self, name: str, value: Any) -> list[Any]:
        with_peers(self.store.set, f"{name}/{self._rank}", json.dumps(value))
        return [json.loads(with_peers(self.store.get, f"{name}/{r}")) for r in range(self._size)]

    def remembered(self, name: str, value: str) -> str:
        """Return the first value offered under `name`, in this attempt or in an earlier one."""
        return bytes(with_peers(self._lasting.compare_set, name, "", value)).decode()

    def _fresh_prefix(self) -> str:
        """Have rank 0 invent a prefix, and hand it to the live ranks.

        The store outlives a restart, and nodes do not agree on how many restarts there have been.
        So each rank asks under a name of its own, which cannot have a stale answer.
        """
        store, own = self._lasting, uuid.uuid4().hex
        if self._rank:
            store.set(f"asks/{self._rank}", own)
            prefix = bytes(store.get(f"answer/{own}")).decode()
            store.set(f"{prefix}/met/{self._rank}", "")
            return prefix
        deadline = time.monotonic() + _PATIENCE.total_seconds()
        for rank in range(1, self._size):
            while not store.check([f"{own}/met/{rank}"]):
                if time.monotonic() > deadline:
                    raise PeerLost(f"rank {rank} never joined")
                store.set(f"answer/{bytes(store.get(f'asks/{rank}')).decode()}", own)
                time.sleep(0.002)
        return own
