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
        width, depth = networks[0].width, len(networks[0].layers)
        self._scratch = self._rows(2 * depth + 1, max(mlp.BLOCK, width))
        self._allocate(_FIRST_CAPACITY)

    def sample(self, indices: range, draw: Draw) -> tuple[Any, Any, Any, Any]:
        """Return lengths, packed actions, final slots and log-probabilities."""
        net = self._networks[0]
        while True:
            hidden = self._hidden(0) if draw.trains else self._scratch
            lengths, actions, rows, log_pf = roll_out(
                self.space,
                self.table,
                net,
                self._weights,
                hidden,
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
            del hidden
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
                hidden, slots = self._hidden(number), self.table.slots
                mlp.forward(net, self._weights, slots, done, size, hidden, self.outputs)
                self._computed[number] = size

    def backward(self, slopes: NDArray[np.float64]) -> None:
        errors, slots = slopes.astype(self._weights.dtype, copy=False), self.table.slots
        for number, net in enumerate(self._networks):
            hidden = self._hidden(number)
            mlp.backward(net, self._weights, self.gradients, slots, hidden, errors, self._scratch)

    @property
    def size(self) -> int:
        return int(self.table.size[0])

    def _allocate(self, capacity: int) -> None:
        self._activations: dict[int, NDArray[Any]] = {}
        self._computed = [0] * len(self._networks)  # rows whose activations each network holds
        self.table = states.StateTable.empty(self._lattice, capacity)
        self.outputs = np.zeros((capacity, 2 * self.space.n_actions), self._weights.dtype)

    def _hidden(self, network: int) -> NDArray[Any]:
        if network not in self._activations:
            depth = len(self._networks[network].layers)
            self._activations[network] = self._rows(depth, len(self.outputs))
        return self._activations[network]

    def _rows(self, layers: int, rows: int) -> NDArray[Any]:
        """Return room for activations. A vector load across two cache lines costs two loads."""
        shape, dtype = (layers, rows, self._networks[0].width + mlp.PADDING), self._weights.dtype
        size = int(np.prod(shape)) * dtype.itemsize
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
