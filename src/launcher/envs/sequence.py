"""Strings built from left to right, scored by a table or by the user's own function."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gfn.actions import Actions
from gfn.env import DiscreteEnv
from gfn.states import DiscreteStates
from numpy.typing import NDArray

from launcher.config.env import SequenceConfig
from launcher.envs.lattice import Lattice, Move
from launcher.envs.problem import Finals, Problem
from launcher.envs.user_reward import UserReward

if TYPE_CHECKING:
    from launcher.envs.tables import ScoreTable

_MODE_QUANTILE = 0.99  # a table's modes are its best 1%


class SequenceEnv(DiscreteEnv):
    """A state is a row of slots: 0 for empty, and k for the k-th letter. Action k appends k + 1."""

    def __init__(self, lattice: Lattice, device: torch.device) -> None:
        self._can_stop = torch.tensor(lattice.can_stop, device=device)
        s0 = torch.zeros(lattice.n_slots, dtype=torch.long, device=device)
        super().__init__(lattice.n_actions, s0, (lattice.n_slots,), sf=s0 - 1)

    def make_states_class(self) -> type[DiscreteStates]:
        can_stop, letters = self._can_stop, self.n_actions - 1

        class SequenceStates(super().make_states_class()):  # type: ignore[misc]
            def _compute_forward_masks(self) -> torch.Tensor:
                length = _length(self)
                has_room = (length < self.tensor.shape[-1]).expand(*self.batch_shape, letters)
                return torch.cat([has_room, can_stop[length]], dim=-1)

            def _compute_backward_masks(self) -> torch.Tensor:
                last = self.tensor.gather(-1, (_length(self) - 1).clamp(min=0))
                return last == torch.arange(1, letters + 1, device=self.device)

        return SequenceStates

    def step(self, states: DiscreteStates, actions: Actions) -> DiscreteStates:
        return self.States(states.tensor.scatter(-1, _length(states), actions.tensor + 1))

    def backward_step(self, states: DiscreteStates, actions: Actions) -> DiscreteStates:
        return self.States(states.tensor.scatter(-1, _length(states) - 1, 0))

    @property
    def n_states(self) -> int:
        return sum(int(self.n_actions - 1) ** length for length in range(len(self._can_stop)))

    def get_states_indices(self, states: DiscreteStates) -> torch.Tensor:
        return as_number(states.tensor, base=self.n_actions - 1)


class SequenceProblem(Problem):
    is_tree = True

    def __init__(self, config: SequenceConfig, device: torch.device) -> None:
        self._config = config
        self.mode_threshold = config.mode_threshold
        self._user_reward = config.reward and UserReward(config.reward, config.reward_cache)
        if config.reward:
            assert config.alphabet and config.lengths
            alphabet, lengths = "".join(sorted(set(config.alphabet))), config.lengths
            description = f"strings over {alphabet}, {config.reward.path} reward"
        else:
            self._table = table = _load_table(config)
            alphabet, lengths, description = table.alphabet, table.lengths, table.describe()
            self._low, self._high = table.scores.min(), table.scores.max()
            self.fingerprint, self.warnings = table.digest, table.warnings
            best = self._rewards(np.quantile(table.scores, [_MODE_QUANTILE], method="higher"))
            self.mode_threshold = config.mode_threshold or float(best[0])

        can_stop = tuple(length in lengths for length in range(max(lengths) + 1))
        lattice = Lattice(Move.APPEND, max(lengths), len(alphabet) + 1, can_stop)
        self._letters = np.array(["", *alphabet])
        super().__init__(SequenceEnv(lattice, device), description)
        self.use_lattice(lattice)
        self.lend_reward()

    def log_rewards(self, finals: Finals) -> NDArray[np.float64]:
        if self._user_reward:
            return self._user_reward(self.objects(finals))
        return np.log(self._rewards(self._table.lookup(finals)))

    def objects(self, finals: Finals) -> NDArray[Any]:
        return self._letters[finals].view(f"U{finals.shape[1]}")[:, 0]

    def _rewards(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        scaled = (scores - self._low) / (self._high - self._low)
        # fmax also gives the floor to a sequence that the table lacks, whose score is NaN.
        return np.fmax(scaled**self._config.reward_exponent, self._config.min_reward)


def as_number(digits: torch.Tensor, base: int) -> torch.Tensor:
    """Read the lowest digit first. With digits from 1 to `base`, all strings get a number each."""
    return (digits * base ** torch.arange(digits.shape[-1], device=digits.device)).sum(-1)


def _length(states: DiscreteStates) -> torch.Tensor:
    return (states.tensor > 0).sum(-1, keepdim=True)


def _load_table(config: SequenceConfig) -> "ScoreTable":
    stat = config.table.stat() if config.table and config.table.exists() else None
    version = stat and (stat.st_mtime_ns, stat.st_size)
    return _read(config.table, version, config.sequence_column, config.score_column)


@lru_cache(maxsize=1)
def _read(path: Path | None, version: object, sequences: str, scores: str) -> "ScoreTable":
    """Cached for a file's `version`: the checks, the job and the rest of a sweep all want it."""
    from launcher.envs.tables import example_table, read_table

    return read_table(path, sequences, scores) if path else example_table()
