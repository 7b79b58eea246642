"""How ranks that torchrun or srun started agree on things before they have a process group."""

import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

import torch.distributed as dist

from launcher.distributed.group import with_peers
from launcher.errors import ConfigError, LauncherError, PeerLost
from launcher.launch.orphans import die_with_parent
from launcher.launch.placement import Placement, srun_address

_PATIENCE = timedelta(minutes=30)
_PARTING_SECONDS = 2.0


@cache
def _shared_store(placement: Placement) -> dist.Store:
    """One connection for the life of the process, whatever number of jobs it runs."""
    if placement.starter == "torchrun":
        if "TORCHELASTIC_RUN_ID" in os.environ:
            die_with_parent()  # a killed torchrun leaves its ranks running, and their folder locked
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
        self._exchanges = count()  # all ranks make the same ones, in the same order
        self._lasting = dist.PrefixStore("gfn-launcher", with_peers(_shared_store, placement))
        self.store = dist.PrefixStore(with_peers(self._fresh_prefix), self._lasting)

    def __enter__(self) -> "Rendezvous":
        return self

    def __exit__(self, *error: object) -> None:
        """Rank 0 leaves last, because the store may go with it."""
        with suppress(RuntimeError):
            self.store.set(f"left/{self._rank}", "")
            everyone = [f"left/{rank}" for rank in range(self._size)]
            deadline = time.monotonic() + _PARTING_SECONDS
            while self._rank == 0 and not self.store.check(everyone):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.01)

    @contextmanager
    def sharing_refusals(self) -> Iterator[None]:
        """Raise any rank's error on all of them, so that none waits for one that has given up."""
        refusal = None
        try:
            yield
        except LauncherError as error:
            refusal = str(error)
        if refusal := next(filter(None, self.from_all(refusal)), None):
            raise ConfigError(refusal)

    def require_same(self, values: dict[str, Any]) -> None:
        own, leaders = json.loads(json.dumps(values)), self.from_leader(values)
        with self.sharing_refusals():
            for key in leaders | own:
                if leaders.get(key) != own.get(key):
                    raise ConfigError(
                        f"{key}: it is {leaders.get(key)} on rank 0, but {own.get(key)} on rank "
                        f"{self._rank}. Give every node the same command and the same files."
                    )

    def from_leader(self, value: Any) -> Any:
        name = str(next(self._exchanges))
        if self._rank == 0:
            with_peers(self.store.set, name, json.dumps(value))
        return json.loads(with_peers(self.store.get, name))

    def from_all(self, value: Any) -> list[Any]:
        name = str(next(self._exchanges))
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
