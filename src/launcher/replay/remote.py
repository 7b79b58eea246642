"""Replay from a buffer rank: the trainer's end, and the rank's own loop.

A trainer sends what it sampled and trains on the reply to its previous message, so the buffer
works while it does. It has one message in flight at most, and waits if the buffer falls behind.
The buffer serves its trainers in a fixed order, which keeps a run reproducible.
"""

import time
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher.distributed.channel import Channel
from launcher.distributed.topology import Topology
from launcher.distributed.wire import decode, encode
from launcher.replay.buffer import Buffer, as_state, from_state
from launcher.replay.protocol import Reply, saved_buffers
from launcher.trajectories import PackedTrajectories


class _Request(IntEnum):
    EXCHANGE = 0
    STATE = 1
    CLOSE = 2


class RemoteReplay:
    def __init__(self, rank: int, topology: Topology, timeout: float) -> None:
        buffer_rank = topology.buffer_of(rank)
        self.waited = 0.0
        self._rank = rank
        self._keeps_state = rank == topology.clients_of(buffer_rank)[0]
        self._channel = Channel(buffer_rank, timeout)
        self._reply: Reply | None = Reply()  # None while it is on its way

    def exchange(self, fresh: PackedTrajectories, is_mode: NDArray[np.bool_], wanted: int) -> Reply:
        reply = self._await_reply()
        self._channel.expect()
        self._channel.send([np.array([_Request.EXCHANGE, wanted]), is_mode, *fresh])
        self._reply = None
        return reply

    def state(self) -> dict[str, Any]:
        reply = self._await_reply()
        state = {"replayed": as_state(reply.replayed), "counts": list(reply[1:])}
        self._channel.send([np.array([_Request.STATE])])
        if self._keeps_state:
            state["buffer"] = decode(self._channel.receive()[0].data)
        return state

    def load(self, states: Sequence[dict[str, Any]]) -> None:
        # The buffer rank restores the contents. What is left here is the reply not yet used.
        if self._rank < len(states) and "counts" in (state := states[self._rank]):
            self._reply = Reply(from_state(state["replayed"]), *state["counts"])

    def close(self) -> None:
        self._await_reply()
        self._channel.send([np.array([_Request.CLOSE])])
        self._channel.flush()

    def _await_reply(self) -> Reply:
        if self._reply is None:
            start = time.perf_counter()
            counts, *arrays = self._channel.receive()
            self.waited += time.perf_counter() - start
            self._reply = Reply(PackedTrajectories(*arrays) if arrays else None, *counts.tolist())
        return self._reply


def serve(
    buffer: Buffer, clients: range, timeout: float, saved: Sequence[dict[str, Any]] = ()
) -> None:
    """Answer `clients` until they close. They move in step, so each round has one request."""
    buffer.load(saved_buffers(saved))
    channels = [Channel(client, timeout) for client in clients]
    while True:
        messages = [channel.receive() for channel in channels]
        request = messages[0][0][0]
        if request == _Request.CLOSE:
            break
        for channel in channels:
            channel.expect()
        if request == _Request.STATE:
            channels[0].send([np.frombuffer(encode(buffer.state()), np.uint8)])
            continue

        # Take in everything before drawing, so that each trainer can get what the others found.
        batches = [PackedTrajectories(*message[2:]) for message in messages]
        novelties = [buffer.add(b, m[1]) for b, m in zip(batches, messages, strict=True)]
        for channel, message, batch, novelty in zip(
            channels, messages, batches, novelties, strict=True
        ):
            wanted = int(message[0][1])
            replayed = buffer.draw(wanted, int(batch.indices[0])) if wanted else ()
            channel.send([np.array([novelty, buffer.size, len(buffer.modes)]), *replayed])
    for channel in channels:
        channel.flush()
