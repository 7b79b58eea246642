"""Collectives over a set of ranks. For a single rank they cost nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike, NDArray

from launcher.distributed.wire import decode, encode
from launcher.errors import PeerLost

T = TypeVar("T")


def with_peers(call: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Make a call that fails only when another rank has died or stalled."""
    try:
        return call(*args, **kwargs)
    except RuntimeError as error:
        raise PeerLost(str(error).splitlines()[0]) from error


class Group:
    def __init__(self, ranks: range = range(1), handle: dist.ProcessGroup | None = None) -> None:
        self.ranks = ranks
        self.size = len(ranks)
        self._handle = handle

    def sum_in_place(self, tensor: torch.Tensor) -> None:
        if self.size > 1:
            with_peers(dist.all_reduce, tensor, group=self._handle)

    def sum(self, values: ArrayLike) -> NDArray[np.float64]:
        total = np.array(values, dtype=np.float64)
        if self.size > 1:
            self.sum_in_place(torch.from_numpy(total))
        return total

    def barrier(self) -> None:
        self.sum([0.0])

    def broadcast(self, state: T, source: int = 0) -> T:
        """Return the `state` of the rank `source` on every rank."""
        if self.size == 1:
            return state
        sending = dist.get_rank() == source
        content = encode(state) if sending else bytearray()
        size = int(self.sum([len(content)])[0])
        content = content if sending else bytearray(size)
        tensor = torch.frombuffer(content, dtype=torch.uint8)
        with_peers(dist.broadcast, tensor, source, group=self._handle)
        return state if sending else decode(content)

    def gather(self, state: T) -> list[T]:
        """Return every rank's `state` on the group's first rank, and nothing on the others."""
        if self.size == 1:
            return [state]
        content = encode(state)
        sizes = self.sum([len(content) * (rank == dist.get_rank()) for rank in self.ranks])
        padded = torch.frombuffer(content.ljust(int(sizes.max()), b"\0"), dtype=torch.uint8)
        first = dist.get_rank() == self.ranks[0]
        slots = [torch.empty_like(padded) for _ in self.ranks] if first else None
        with_peers(dist.gather, padded, slots, self.ranks[0], group=self._handle)
        return [decode(s[: int(n)].numpy().data) for s, n in zip(slots or [], sizes, strict=False)]

    def all_gather(self, state: T) -> list[T]:
        return self.broadcast(self.gather(state), self.ranks[0])
