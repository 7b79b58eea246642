"""One thread's workspace: the states of its trajectories, and their activations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher.envs.lattice import Lattice
from launcher.gflownet.engine import Draw
from launcher.gflownet.fast import mlp, states
from launcher.gflownet.fast.rollout import roll_out
from launcher.trajectories import PackedTrajectories

_FIRST_CAPACITY = 1024
_CACHE_LINE = 64
# Past this many bytes of activations, the backward pass repeats the first layer to save memory.
_KEPT_BYTES = 2**25


class Lane:
    """Grows to the most distinct states that it has met, and keeps that room."""

    table: states.StateTable
    outputs: NDArray[Any]  # [capacity, 2 * n_actions], as `losses` describes them

    def __init__(
        self, lattice: Lattice, networks: list[mlp.Network], weights: Any, gradients: Any
    ) -> None:
        self.space = states.Space.of(lattice)
        self.gradients = gradients
        self._lattice, self._networks, self._weights = lattice, networks, weights
        self._rooms = [self._room(len(net.layers)) for net in networks]
        self._allocate(_FIRST_CAPACITY)

    def sample(self, indices: range, draw: Draw) -> tuple[Any, Any, Any, Any]:
        """Return lengths, packed actions, final slots and log-probabilities."""
        net = self._networks[0]
        mlp.load(net, self._weights, self._rooms[0])
        while True:
            lengths, actions, rows, log_pf = roll_out(
                self.space,
                self.table,
                net,
                self._weights,
                self._keeping(0) if draw.trains else self._rooms[0],
                self.outputs,
                indices.start,
                len(indices),
                draw.key,
                float(draw.epsilon),
                float(draw.temperature),
                draw.longest,
            )
            if len(actions):
                self._computed = [self.size if draw.trains else 0] + [0] * len(self._networks[1:])
                return lengths, actions, self.table.slots[rows], log_pf
            self._allocate(2 * len(self.outputs))

    def trace(self, batch: PackedTrajectories) -> None:
        """Take on the states of trajectories that were sampled earlier."""
        actions = batch.actions.astype(np.int16, copy=False)
        while not states.trace(self.space, self.table, batch.lengths, actions):
            self._allocate(2 * len(self.outputs))
        self._computed = [0] * len(self._networks)

    def add_parents(self, batch: PackedTrajectories) -> NDArray[np.int64]:
        """Add the parents of every state, and return their rows: [states, n_actions - 1]."""
        while True:
            parents = np.empty((self.size, self.space.n_actions - 1), np.int64)
            if states.add_parents(self.space, self.table, parents):
                return parents
            self._allocate(2 * len(self.outputs))
            self.trace(batch)

    def forward(self) -> None:
        """Complete `outputs` for every state, reusing what the rollout has computed."""
        size = self.size
        for number, net in enumerate(self._networks):
            if (done := self._computed[number]) < size:
                room = self._keeping(number)
                mlp.load(net, self._weights, room)
                mlp.forward(net, self._weights, room, self.table.slots, done, size, self.outputs)
                self._computed[number] = size

    def backward(self, slopes: NDArray[np.float64]) -> None:
        errors, slots = slopes.astype(self._weights.dtype, copy=False), self.table.slots
        for number, net in enumerate(self._networks):
            mlp.backward(net, self._weights, self._keeping(number), slots, errors, self.gradients)

    @property
    def size(self) -> int:
        return int(self.table.size[0])

    def _allocate(self, capacity: int) -> None:
        self._kept: dict[int, mlp.Room] = {}
        self._computed = [0] * len(self._networks)  # rows whose activations each network holds
        self.table = states.StateTable.empty(self._lattice, capacity)
        self.outputs = np.zeros((capacity, 2 * self.space.n_actions), self._weights.dtype)

    def _room(self, depth: int) -> mlp.Room:
        """Return a room that keeps no activations, which is all that sampling needs."""
        return mlp.Room(
            kept=self._rows(0, 0),
            passing=self._rows(depth, mlp.BLOCK),
            deltas=self._rows(2, mlp.BLOCK),
            matrices=self._rows(2, depth - 1, self._networks[0].width),
        )

    def _keeping(self, network: int) -> mlp.Room:
        """Return the network's room, with space for what the backward pass reads."""
        if network not in self._kept:
            room, capacity = self._rooms[network], len(self.outputs)
            fits = room.passing[:, 0].nbytes * capacity <= _KEPT_BYTES
            layers = len(room.passing) if fits else len(room.passing) - 1
            self._kept[network] = room._replace(kept=self._rows(layers, capacity))
        return self._kept[network]

    def _rows(self, *counts: int) -> NDArray[Any]:
        """Return rows for a `Room`. A vector load across two cache lines costs two loads."""
        shape, dtype = (*counts, self._networks[0].width + mlp.PADDING), self._weights.dtype
        size = int(np.prod(shape)) * dtype.itemsize
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
