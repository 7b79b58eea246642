"""torchgfn's bit sequences, written from left to right or in any order."""

from typing import Any

import numpy as np
import torch
from gfn.actions import Actions
from gfn.gym import BitSequence, NonAutoregressiveBitSequence
from gfn.states import States
from numpy.typing import NDArray

from launcher.config.torchgfn_envs import BitSequenceConfig
from launcher.envs.lattice import Lattice, Move
from launcher.envs.problem import Finals
from launcher.envs.scored import ScoredProblem
from launcher.envs.sequence import as_number


class BitSequenceProblem(ScoredProblem):
    """A state is a row of words, with -1 for each that is still to be written."""

    def __init__(self, config: BitSequenceConfig, device: torch.device) -> None:
        length, size = config.length, config.word_size
        slots, words = length // size, 2**size
        modes = torch.empty(0, length)
        if not config.reward:
            modes = BitSequence(1, length, config.n_modes, seed=config.mode_seed).modes
        self.is_tree = config.autoregressive
        kind = _LeftToRight if self.is_tree else _AnyOrder
        env = kind(size, length, len(modes), H=modes, device_str=str(device))
        order = "left to right" if self.is_tree else "in any order"
        super().__init__(env, f"{length} bits in words of {size}, {order}")
        self.score_by(config.reward, config, mode=1.0)

        can_stop = (False,) * slots + (True,)
        if self.is_tree:
            self.use_lattice(Lattice(Move.APPEND, slots, words + 1, can_stop, offset=1))
        else:
            places = tuple(slot for slot in range(slots) for _ in range(words))
            values = tuple(range(1, words + 1)) * slots
            self.use_lattice(Lattice(Move.ASSIGN, slots, words + 1, can_stop, 1, places, values))
        self._length, self._temperature = length, config.temperature
        self._words = np.array([f"{word:0{size}b}" for word in range(words)])
        # With bits as -1 and 1, a dot product counts agreements less disagreements.
        self._signs = (np.arange(words)[:, None] >> np.arange(size)[::-1] & 1) * 2.0 - 1
        self._modes = modes.numpy().T * 2.0 - 1

    def objects(self, finals: Finals) -> NDArray[Any]:
        return self._words[finals].view(f"U{self._length}")[:, 0]

    def _own_log_rewards(self, finals: Finals) -> NDArray[Any]:
        signs = self._signs.take(finals, axis=0).reshape(len(finals), self._length)
        return ((signs @ self._modes).max(axis=1) - self._length) / (2 * self._temperature)


class _LeftToRight(BitSequence):
    def make_modes_set(self, seed: int) -> torch.Tensor:
        return self.H.to(self.device)

    def states_from_tensor(self, tensor: torch.Tensor, length: Any = None) -> States:
        return self.States(tensor, length)  # torchgfn's defines a new class at every call

    def backward_step(self, states: States, actions: Actions) -> States:
        # torchgfn's erases, in every row, the last word of each other row too.
        return self.States(states.tensor.scatter(-1, states.length[..., None] - 1, -1))

    @property
    def n_states(self) -> int:
        return sum(2 ** (self.word_size * words) for words in range(self.words_per_seq + 1))

    def get_states_indices(self, states: States) -> torch.Tensor:
        return as_number(states.tensor + 1, base=2**self.word_size)


class _AnyOrder(NonAutoregressiveBitSequence):
    @property
    def n_states(self) -> int:
        return int((self.n_words + 1) ** self.words_per_seq)

    def get_states_indices(self, states: States) -> torch.Tensor:
        return as_number(states.tensor + 1, base=self.n_words + 1)
