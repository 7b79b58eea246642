"""From an actor's outputs to actions, and from a loss back to those outputs. All in float64."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import nn

from launcher import rng

Floats = NDArray[np.float64]

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Likelihood(NamedTuple):
    log_probs: Floats  # [n]
    entropies: Floats  # [n]
    # From the loss's derivatives by the log-probabilities and an entropy, to that by the outputs.
    backward: Callable[[Floats, float], Floats]


class Categorical(nn.Module):
    """The outputs are logits. A temperature divides them, and 0 takes the largest."""

    def noise(self, key: int, indices: NDArray[np.int64], steps: NDArray[np.int64]) -> Floats:
        return rng.uniform(key, indices[:, None], steps)

    def sample(self, logits: Floats, noise: Floats, temperature: float) -> NDArray[Any]:
        if temperature == 0:
            return np.asarray(logits.argmax(axis=1))
        cumulative = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature).cumsum(1)
        # Scaling by the total keeps rounding from selecting an action past the last allowed one.
        return np.asarray((cumulative[:, :-1] <= noise[:, None] * cumulative[:, -1:]).sum(axis=1))

    def likelihood(
        self, logits: Floats, actions: NDArray[Any], temperature: float = 1.0
    ) -> Likelihood:
        log_p = log_softmax(logits / temperature)
        p = np.exp(log_p)
        entropies = -(p * log_p).sum(axis=1)
        taken = np.arange(len(actions)), actions

        def backward(by_log_prob: Floats, by_entropy: float) -> Floats:
            # d log p_a / d logit_k = [k = a] - p_k, and d H / d logit_k = -p_k (log p_k + H).
            by_logits = -p * (by_log_prob[:, None] + by_entropy * (log_p + entropies[:, None]))
            by_logits[taken] += by_log_prob
            return by_logits

        return Likelihood(log_p[taken], entropies, backward)


class Gaussian(nn.Module):
    """The outputs are means. A temperature multiplies the variance, which no state affects."""

    def __init__(self, dim: int, init_log_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((dim,), init_log_std))

    def noise(self, key: int, indices: NDArray[np.int64], steps: NDArray[np.int64]) -> Floats:
        dim = len(self.log_std)
        draws = rng.uniform(key, indices[:, None, None], steps[:, None] * dim + np.arange(dim))
        return np.asarray(ndtri(np.maximum(draws, 2.0**-54)))  # a draw of 0 has no quantile

    def sample(self, means: Floats, noise: Floats, temperature: float) -> NDArray[Any]:
        return means + np.exp(self._log_std()) * math.sqrt(temperature) * noise

    def likelihood(
        self, means: Floats, actions: NDArray[Any], temperature: float = 1.0
    ) -> Likelihood:
        log_std = self._log_std() + math.log(temperature) / 2
        std = np.exp(log_std)
        z = (actions - means) / std
        log_probs = -(z * z / 2 + (log_std + _LOG_ROOT_2_PI)).sum(axis=1)
        entropy = (log_std + (_LOG_ROOT_2_PI + 0.5)).sum()

        def backward(by_log_prob: Floats, by_entropy: float) -> Floats:
            # d log p / d log_std = z^2 - 1, d H / d log_std = 1, and d log p / d mean = z / std.
            by_log_std = (by_log_prob[:, None] * (z * z - 1) + by_entropy).sum(axis=0)
            gradient = self.log_std.grad
            assert gradient is not None
            gradient += torch.from_numpy(by_log_std).to(gradient)
            return by_log_prob[:, None] * z / std

        return Likelihood(log_probs, np.full(len(z), entropy), backward)

    def _log_std(self) -> Floats:
        return self.log_std.numpy(force=True).astype(np.float64)


Distribution = Categorical | Gaussian


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
