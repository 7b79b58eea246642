"""What turns states into a network's input."""

import torch
from gfn.preprocessors import IdentityPreprocessor, Preprocessor
from gfn.states import States

from launcher.envs.lattice import Lattice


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
