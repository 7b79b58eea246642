"""A torchgfn environment, with the facts about it that training and evaluation need."""

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from gfn.actions import Actions
from gfn.env import Env
from gfn.preprocessors import Preprocessor
from gfn.states import States
from numpy.typing import NDArray

from launcher import rng
from launcher.envs.lattice import Lattice
from launcher.envs.preprocessors import Flatten, OneHotSlots
from launcher.envs.torch_globals import default_dtype, seeded
from launcher.envs.user_reward import call_reward
from launcher.trajectories import compact_dtype

__all__ = ["Conditions", "Finals", "Problem", "default_dtype", "seeded"]

# Terminal states, one flat row each, in the environment's own values.
Finals = NDArray[Any]
Conditions = NDArray[np.float64]  # [n, width], or [1, width] to serve any number of states

_EVALUATED_CONDITIONS = 5


class Problem:
    """Works for any environment whose states are tensors. Subclasses know more, or know faster."""

    lattice: Lattice | None = None
    max_steps: int | None = None  # the longest trajectory, its exit included, where known
    is_tree = False  # each state has one parent, so there is no backward policy to learn
    stops_anywhere = False  # each state may terminate, as modified DB requires
    mode_threshold: float | None = None  # the reward from which an object is a mode
    grid_shape: tuple[int, ...] | None = None  # for pictures, where objects are points of a grid
    conditions: Conditions | None = None  # set by `given`
    fingerprint = ""
    warnings: tuple[str, ...] = ()

    def __init__(self, env: Env, description: str) -> None:
        self.env = env
        self.description = description

    def use_lattice(self, lattice: Lattice) -> None:
        self.lattice, self.max_steps = lattice, lattice.max_steps

    def lend_reward(self) -> None:
        """Send torchgfn's own calls for rewards, as modified DB makes them, to `log_rewards`."""
        self.env.log_reward = self.log_reward_tensor
        self.env.reward = lambda states: self.log_reward_tensor(states).exp()

    @property
    def n_states(self) -> int | None:
        with suppress(NotImplementedError, AttributeError):
            return int(self.env.n_states)
        return None

    @property
    def n_actions(self) -> int:
        """Actions are numbered from 0, the exit last. A continuous space has none to number."""
        return int(self.env.n_actions) if self.env.is_discrete else 0

    def preprocessor(self) -> Preprocessor:
        """Return what turns states into a network's input."""
        if self.lattice:
            return OneHotSlots(self.lattice)
        return getattr(self.env, "preprocessor", None) or Flatten(math.prod(self.env.state_shape))

    def start(self, count: int) -> States:
        if self.conditions is None:
            return self.env.reset((count,))
        return self.env.reset((count,), conditions=self._condition_tensor(count))

    def allowed(self, states: States, backward: bool = False) -> torch.Tensor:
        """Return a mask [n, n_actions], which going backward lacks the exit."""
        return states.backward_masks if backward else states.forward_masks

    def actions(self, choices: torch.Tensor) -> Actions:
        """Return the actions with these numbers, or in a continuous space with these values."""
        env = self.env
        return env.actions_from_tensor(choices.reshape(-1, *env.action_shape).to(env.exit_action))

    def choices(self, actions: Actions) -> torch.Tensor:
        """The inverse of `actions`."""
        return actions.tensor[..., 0] if self.n_actions else actions.tensor

    def children(self, rows: Finals, choices: NDArray[np.int32]) -> Finals:
        """Return the states that these moves lead to, encoded as `rows` are."""
        return self.encode(self.env.step(self.decode(rows), self.actions(torch.tensor(choices))))

    def encode(self, states: States) -> Finals:
        rows = states.tensor.flatten(1).cpu().numpy()
        return rows.astype(compact_dtype(self.lattice.n_values)) if self.lattice else rows

    def decode(self, rows: Finals) -> States:
        tensor = torch.tensor(rows).to(self.env.s0).reshape(-1, *self.env.state_shape)
        states = self.env.states_from_tensor(tensor)
        if self.conditions is not None:
            states.conditions = self._condition_tensor(len(rows))
        return states

    def log_rewards(self, finals: Finals) -> NDArray[np.float64]:
        return call_reward(
            lambda: self.env.log_reward(self.decode(finals)),
            self.objects(finals),
            f"env: the reward of {self.description}",
        )

    def log_reward_tensor(self, states: States) -> torch.Tensor:
        """`log_rewards` in torchgfn's terms, for an environment that leaves its reward to us."""
        log_rewards = torch.from_numpy(self.log_rewards(self.encode(states)))
        return log_rewards.to(states.device, torch.get_default_dtype())

    def log_partition(self) -> float | None:
        """Return the true log Z of a continuous space, if its environment knows it."""
        # A discrete environment would list its states to answer, however many there are.
        if not (self.n_actions or self.env.is_conditional):
            with suppress(NotImplementedError):
                return float(self.env.log_partition())
        return None

    def objects(self, finals: Finals) -> NDArray[Any]:
        """Return the terminal states as users see them: strings, or rows of numbers."""
        return finals.astype(np.int64) if finals.dtype.kind in "iub" else finals

    def is_mode(self, log_rewards: NDArray[np.float64]) -> NDArray[np.bool_]:
        threshold = math.inf if self.mode_threshold is None else math.log(self.mode_threshold)
        return log_rewards >= threshold - 1e-9  # a mode's reward often is the threshold itself

    def draw_conditions(self, key: int, indices: NDArray[np.int64]) -> Conditions:
        """Return a condition for each trajectory, which depends on its index and `key` alone."""
        if not self.env.is_conditional:
            return np.empty((len(indices), 0))
        rows = []
        for index in indices.tolist():
            with seeded(rng.key(key, rng.Stream.RESETS, index), self.env.device):
                rows.append(self.env.sample_conditions((1,)))
        return np.asarray(torch.cat(rows).double().cpu().numpy())

    def evaluated_conditions(self) -> Conditions:
        """Return the conditions that evaluation averages over: the same in every run."""
        count = _EVALUATED_CONDITIONS if self.env.is_conditional else 1
        return self.draw_conditions(0, np.arange(count))

    def given(self, conditions: Conditions) -> "Problem":
        """Return this problem with conditions for its states and rewards, if it takes any."""
        if not conditions.shape[1]:
            return self
        problem = copy.copy(self)
        problem.conditions = conditions
        return problem

    def _condition_tensor(self, count: int) -> torch.Tensor:
        tensor = torch.tensor(self.conditions, dtype=torch.get_default_dtype())
        return tensor.to(self.env.device).expand(count, -1).clone()
