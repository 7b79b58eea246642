"""Adam over flat parameters, with gradient clipping. It takes the steps of `torch.optim.Adam`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from launcher.jit import kernel
from launcher.training.parameters import FlatParameters

BETA_1, BETA_2 = 0.9, 0.999


class Adam:
    def __init__(self, parameters: FlatParameters, grad_clip: float | None, eps: float) -> None:
        self._parameters = parameters
        self._grad_clip = grad_clip
        self._eps = eps
        self._steps = 0
        self._mean = torch.zeros_like(parameters.values)
        self._square = torch.zeros_like(parameters.values)
        # On a CPU one compiled pass replaces a dozen torch calls, which cost more than it does.
        self._compiled = parameters.values.device.type == "cpu"
        vectors = (parameters.values, parameters.gradients, self._mean, self._square)
        self._groups: list[tuple[float, list[Any]]] = [
            (lr, [v[span].numpy() if self._compiled else v[span] for v in vectors])
            for span, lr in parameters.groups
        ]
        if self._compiled:
            self._gradients = parameters.gradients.numpy()
            # Compile or load the kernels now, so that no iteration waits for them.
            nothing = self._gradients[:0]
            _squared_norm(nothing)
            _compiled_step(nothing, nothing, nothing, nothing, 1.0, 1.0, 1.0)

    def grad_norm(self) -> float:
        if self._compiled:
            return math.sqrt(_squared_norm(self._gradients))
        return float(torch.linalg.vector_norm(self._parameters.gradients))

    def step(self, lr_scale: float, grad_norm: float) -> None:
        """Move the weights, and clear the gradients."""
        self._steps += 1
        clip = min(1.0, self._grad_clip / (grad_norm + 1e-6)) if self._grad_clip else 1.0
        # Both bias corrections fold into the step size and epsilon.
        root = math.sqrt(1 - BETA_2**self._steps)
        scale = lr_scale * root / (1 - BETA_1**self._steps)
        update = _compiled_step if self._compiled else _tensor_step
        for lr, (values, gradients, mean, square) in self._groups:
            update(values, gradients, mean, square, clip, lr * scale, self._eps * root)

    def zero_grad(self) -> None:
        self._parameters.gradients.zero_()

    def reset(self) -> None:
        self._steps = 0
        self._mean.zero_()
        self._square.zero_()

    def state_dict(self) -> dict[str, Any]:
        split = self._parameters.split
        return {"steps": self._steps, "mean": split(self._mean), "square": split(self._square)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._steps = state["steps"]
        self._parameters.fill(self._mean, state["mean"])
        self._parameters.fill(self._square, state["square"])


@kernel
def _squared_norm(vector: NDArray[Any]) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += float(np.float64(vector[i])) ** 2
    return total


@kernel
def _compiled_step(
    values: Any, gradients: Any, mean: Any, square: Any, clip: float, step_size: float, eps: float
) -> None:
    real = values.dtype.type
    # The moments of a dead unit decay into subnormal numbers, which are many times slower.
    tiny, zero = real(1e-30), real(0)
    for i in range(len(values)):
        gradient = gradients[i] * real(clip)
        m = mean[i] + real(1 - BETA_1) * (gradient - mean[i])
        v = square[i] + real(1 - BETA_2) * (gradient * gradient - square[i])
        values[i] -= real(step_size) * m / (np.sqrt(v) + real(eps))
        mean[i] = zero if abs(m) < tiny else m
        square[i] = zero if v < tiny else v
        gradients[i] = zero


def _tensor_step(
    values: Any, gradients: Any, mean: Any, square: Any, clip: float, step_size: float, eps: float
) -> None:
    gradients.mul_(clip)
    mean.lerp_(gradients, 1 - BETA_1)
    square.lerp_(gradients.square_(), 1 - BETA_2)
    values.addcdiv_(mean, square.sqrt().add_(eps), value=-step_size)
    gradients.zero_()
