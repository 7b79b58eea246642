"""Running means and variances, built from sums so that ranks can add theirs together."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from launcher.ppo.distributions import Floats

_EPSILON = 1e-8
_LIMIT = 10.0  # standard deviations; a feature that was constant so far must not swamp the rest


class Moments(nn.Module):
    """Its buffers go into checkpoints with the weights, and stay on the CPU in float64."""

    count: torch.Tensor
    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(1, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(dim, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(dim, dtype=torch.float64))

    def sums(self, rows: NDArray[Any]) -> Floats:
        """Return what `update` needs of rows [n, dim], as [3, dim]. Ranks' sums add up."""
        # Measured from the mean so far, the squares do not cancel when that mean is large.
        offsets = rows - self.mean.numpy()
        count = np.full(offsets.shape[1], len(rows))
        return np.stack([count, offsets.sum(axis=0), np.square(offsets).sum(axis=0)])

    def update(self, sums: Floats) -> None:
        count, mean, variance = self.count.numpy(), self.mean.numpy(), self.variance.numpy()
        added, offsets, squares = sums
        shift = offsets / (count + added)
        variance[:] = np.maximum((count * variance + squares) / (count + added) - shift**2, 0)
        mean += shift
        count += added[0]

    def standardise(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.scale(rows - self.mean.numpy()).astype(rows.dtype)

    def scale(self, values: Floats) -> Floats:
        scaled = values / np.sqrt(self.variance.numpy() + _EPSILON)
        return np.asarray(np.minimum(np.maximum(scaled, -_LIMIT), _LIMIT))
