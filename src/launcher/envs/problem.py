"""A torchgfn environment, with the facts about it that training and evaluation need."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from gfn.env import Env
from gfn.preprocessors import IdentityPreprocessor, Preprocessor
from gfn.states import States
from numpy.typing import NDArray

from launcher.envs.lattice import Lattice
from launcher.trajectories import compact_dtype

# Terminal states, one flat row each, in the environment's own values.
Finals = NDArray[Any]


class Problem:
    """Works for any environment whose states are tensors. Subclasses know more, or know faster."""

    lattice: Lattice | None = None
    max_steps: int | None = None  # the longest trajectory, its exit included, where known
    is_tree = False  # each state has one parent, so there is no backward policy to learn
    stops_anywhere = False  # each state may terminate, as modified DB requires
    mode_threshold: float | None = None  # the reward from which an object is a mode
    grid_shape: tuple[int, ...] | None = None  # for pictures, where objects are points of a grid
    fingerprint = ""
    warnings: tuple[str, ...] = ()

    def __init__(self, env: Env, description: str) -> None:
        self.env = env
        self.description = description

    @property
    def n_states(self) -> int | None:
        with suppress(NotImplementedError, AttributeError):
            return int(self.env.n_states)
        return None

    def preprocessor(self) -> Preprocessor:
        """Return what turns states into a network's input."""
        if self.lattice:
            return OneHotSlots(self.lattice)
        return getattr(self.env, "preprocessor", None) or Flatten(math.prod(self.env.state_shape))

    def encode(self, states: States) -> Finals:
        rows = states.tensor.flatten(1).cpu().numpy()
        return rows.astype(compact_dtype(self.lattice.n_values)) if self.lattice else rows

    def decode(self, rows: Finals) -> States:
        tensor = torch.tensor(rows).to(self.env.s0).reshape(-1, *self.env.state_shape)
        return self.env.states_from_tensor(tensor)

    def log_rewards(self, finals: Finals) -> NDArray[np.float64]:
        with torch.no_grad():
            log_rewards = self.env.log_reward(self.decode(finals))
        return np.asarray(log_rewards.double().cpu().numpy())

    def log_reward_tensor(self, states: States) -> torch.Tensor:
        """`log_rewards` in torchgfn's terms, for an environment that leaves its reward to us."""
        log_rewards = torch.from_numpy(self.log_rewards(self.encode(states)))
        return log_rewards.to(states.device, torch.get_default_dtype())

    def objects(self, finals: Finals) -> NDArray[Any]:
        """Return the terminal states as users see them: strings, or rows of numbers."""
        return finals.astype(np.int64) if finals.dtype.kind in "iub" else finals

    def is_mode(self, log_rewards: NDArray[np.float64]) -> NDArray[np.bool_]:
        threshold = math.inf if self.mode_threshold is None else math.log(self.mode_threshold)
        return log_rewards >= threshold - 1e-9  # a mode's reward often is the threshold itself


class OneHotSlots(Preprocessor):
    """Each slot one-hot, side by side. On a grid this is torchgfn's K-hot encoding."""

    def __init__(self, lattice: Lattice) -> None:
        super().__init__(output_dim=lattice.n_slots * lattice.n_values)
        self._lattice = lattice

    def preprocess(self, states: States) -> torch.Tensor:
        slots = states.tensor.long().unsqueeze(-1) + self._lattice.offset
        hot = torch.zeros(*slots.shape[:-1], self._lattice.n_values, device=slots.device)
        return hot.scatter_(-1, slots, 1.0).flatten(-2)


class Flatten(IdentityPreprocessor):
    def preprocess(self, states: States) -> torch.Tensor:
        return states.tensor.reshape(*states.batch_shape, self.output_dim).to(
            torch.get_default_dtype()
        )


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """torchgfn makes its tensors in the default dtype, so that is how to choose its precision."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
