"""A buffer of whole trajectories, and the rules for which of them it keeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from launcher import rng
from launcher.config.roles import ReplayConfig
from launcher.replay.modes import ModeSet
from launcher.trajectories import PackedTrajectories

State = dict[str, torch.Tensor]


class Buffer:
    """Buffer `number` of the `count` that share `replay.capacity` between them."""

    def __init__(self, config: ReplayConfig, seed: int, number: int = 0, count: int = 1) -> None:
        self.capacity = len(range(number, config.capacity, count))
        self.size = 0
        self.modes = ModeSet()
        self._config = config
        self._key = rng.key(seed, rng.Stream.REPLAY)
        self._number, self._count = number, count
        # A row for each slot. Actions are padded here, so that a slot can be overwritten.
        self._slots: dict[str, NDArray[Any]] = {}

    def add(self, batch: PackedTrajectories, is_mode: NDArray[np.bool_]) -> int:
        """Offer trajectories to the buffer, and return how many modes are new to it."""
        self._reserve(batch)
        if self._config.name == "diverse":
            self._add_diverse(batch)
        else:
            self._add_best(batch)
        return self.modes.add(batch.finals[is_mode])

    def draw(self, count: int, label: int) -> PackedTrajectories:
        """Draw with replacement. `label` keys the draws: no two calls may share one."""
        draws = rng.uniform(self._key, label, np.arange(count))
        if self._config.draw == "uniform":
            return self._read((draws * self.size).astype(np.int64))
        log_rewards = self._slots["log_rewards"][: self.size]
        cumulative = np.cumsum(np.exp(log_rewards - log_rewards.max()))
        return self._read(np.searchsorted(cumulative, draws * cumulative[-1], side="right"))

    def state(self) -> State:
        contents = self._read(np.arange(self.size)) if self.size else None
        return {**as_state(contents), "modes": self.modes.state()}

    def load(self, states: Sequence[State]) -> None:
        """Take this buffer's part of what any number of buffers saved."""
        same_layout = len(states) == self._count
        sources = [states[self._number]] if same_layout else states
        for state in sources:
            self.modes.merge(state["modes"])
        parts = [part for state in sources if (part := from_state(state)) is not None]
        if not parts:
            return
        contents = PackedTrajectories.join(parts)
        if not same_layout:
            contents = contents.take(np.argsort(contents.indices)[self._number :: self._count])
        if contents.size:
            self._reserve(contents)
            self._add_best(contents)

    def _add_best(self, batch: PackedTrajectories) -> None:
        """Keep the newest trajectories, or those with the highest rewards."""
        field = "indices" if self._config.name == "fifo" else "log_rewards"
        rows = np.arange(batch.size)
        slots = self.size + rows
        surplus = self.size + batch.size - self.capacity
        if surplus > 0:
            merit = np.concatenate([self._slots[field][: self.size], getattr(batch, field)])
            dropped = np.argpartition(merit, surplus - 1)[:surplus]
            rows = np.delete(rows, dropped[dropped >= self.size] - self.size)
            slots = np.append(dropped[dropped < self.size], np.arange(self.size, self.capacity))
        self._write(slots, batch if len(rows) == batch.size else batch.take(rows))
        self.size = min(self.size + batch.size, self.capacity)

    def _add_diverse(self, batch: PackedTrajectories) -> None:
        """Admit a trajectory only in place of all its near neighbours, and if it beats them."""
        for row in np.argsort(-batch.log_rewards, kind="stable"):
            log_rewards = self._slots["log_rewards"][: self.size]
            rivals = np.flatnonzero(self._distances(batch.finals[row]) < self._config.min_distance)
            if not len(rivals) and self.size == self.capacity:
                rivals = np.array([log_rewards.argmin()])
            if len(rivals) and log_rewards[rivals].max() >= batch.log_rewards[row]:
                continue
            for slot in rivals[::-1]:
                self.size -= 1
                for column in self._slots.values():
                    column[slot] = column[self.size]
            self._write(np.array([self.size]), batch.take(np.array([row])))
            self.size += 1

    def _distances(self, final: NDArray[Any]) -> NDArray[Any]:
        gaps = self._slots["finals"][: self.size] - final.astype(np.float64)
        order = {"hamming": 0, "l1": 1, "l2": 2}[self._config.distance]
        return np.asarray(np.linalg.norm(gaps, ord=order, axis=1))

    def _reserve(self, batch: PackedTrajectories) -> None:
        if not self._slots:
            for name, values in batch._asdict().items():
                shape = (0, *values.shape[1:]) if name == "actions" else values.shape[1:]
                self._slots[name] = np.zeros((self.capacity, *shape), values.dtype)
        actions = self._slots["actions"]
        if (missing := batch.lengths.max() - actions.shape[1]) > 0:
            padding = [(0, 0), (0, missing)] + [(0, 0)] * (actions.ndim - 2)
            self._slots["actions"] = np.pad(actions, padding)

    def _write(self, slots: NDArray[np.int64], batch: PackedTrajectories) -> None:
        rows, steps = np.nonzero(self._taken(batch.lengths))
        for name, values in batch._asdict().items():
            self._slots[name][(slots[rows], steps) if name == "actions" else slots] = values

    def _read(self, slots: NDArray[np.int64]) -> PackedTrajectories:
        columns = {name: column[slots] for name, column in self._slots.items()}
        columns["actions"] = columns["actions"][self._taken(columns["lengths"])]
        return PackedTrajectories(**columns)

    def _taken(self, lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.arange(self._slots["actions"].shape[1]) < lengths[:, None]


def as_state(batch: PackedTrajectories | None) -> State:
    return {name: torch.tensor(v) for name, v in batch._asdict().items()} if batch else {}


def from_state(state: State) -> PackedTrajectories | None:
    if "lengths" not in state:
        return None
    return PackedTrajectories(*(state[name].numpy() for name in PackedTrajectories._fields))
