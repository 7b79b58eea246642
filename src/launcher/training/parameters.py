"""All of a model's weights in one buffer, and all of their gradients in another."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from launcher.distributed.group import Group

_PASSENGERS = 32  # slots behind the gradients, for the sums that ride along with them
_ALIGNMENT = 16  # elements; each weight then starts on a cache line


class RateGroup(NamedTuple):
    span: slice
    lr: float


class FlatParameters:
    """Makes each parameter and its gradient a view of one vector.

    One all-reduce then sums every gradient, and one kernel takes the optimizer's step.
    """

    def __init__(
        self, model: torch.nn.Module, lr: float, own_rates: Mapping[str, float] | None = None
    ) -> None:
        """`own_rates` gives some of the model's attributes another learning rate than `lr`."""

        def lr_of(name: str) -> float:
            return (own_rates or {}).get(name.partition(".")[0], lr)

        self.lr = lr
        self._named = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.offsets: dict[torch.Tensor, int] = {}
        self.groups: list[RateGroup] = []
        size = 0
        for rate in dict.fromkeys(map(lr_of, self._named)):
            start = size
            for name, parameter in self._named.items():
                if lr_of(name) == rate:
                    self.offsets[parameter] = size
                    size += parameter.numel() + -parameter.numel() % _ALIGNMENT
            self.groups.append(RateGroup(slice(start, size), rate))

        first = next(iter(self.offsets)).detach()
        self.values = first.new_zeros(size)
        self._message = first.new_zeros(size + _PASSENGERS)
        self.gradients = self._message[:size]
        for parameter in self._named.values():
            parameter.data = self._view(self.values, parameter).copy_(parameter.data)
            parameter.grad = self._view(self.gradients, parameter)

    def reduce(self, group: Group, passengers: NDArray[np.float64]) -> NDArray[np.float64]:
        """Sum the gradients over `group`, and return the sums of `passengers` too."""
        if group.size == 1:
            return passengers
        seats = self._message[len(self.values) :][: len(passengers)]
        seats.copy_(torch.from_numpy(passengers))
        group.sum_in_place(self._message)
        return seats.cpu().numpy().astype(np.float64)

    def split(self, flat: torch.Tensor) -> dict[str, torch.Tensor]:
        """Name the parts of a vector laid out as `values` is. Checkpoints hold no layout."""
        return {name: portable(self._view(flat, p)) for name, p in self._named.items()}

    def fill(self, flat: torch.Tensor, parts: Mapping[str, torch.Tensor]) -> None:
        for name, parameter in self._named.items():
            self._view(flat, parameter).copy_(parts[name])

    def _view(self, flat: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
        # Keeping the strides lets an engine store a matrix in the order that its kernels read.
        return flat.as_strided(parameter.shape, parameter.stride(), self.offsets[parameter])


def portable(tensor: torch.Tensor) -> torch.Tensor:
    """Copy to the CPU, without the storage that the tensor is a view of."""
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
