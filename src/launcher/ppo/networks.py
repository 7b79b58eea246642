"""Runs a module on arrays, forwards and backwards: by autograd, or for a plain MLP by hand."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from gfn.utils.modules import MLP
from numpy.typing import NDArray
from torch import nn

from launcher.ppo.distributions import Floats

# Takes the loss's derivative by the outputs, and adds to the gradients of the weights.
Backward = Callable[[Floats], None]

# Each activation in place, and its derivative in terms of its own output.
_ACTIVATIONS: dict[type, tuple[Any, Any]] = {
    nn.Tanh: (torch.tanh_, torch.ops.aten.tanh_backward.default),
    nn.ReLU: (torch.relu_, lambda by_output, output: by_output.mul_(output.sign())),
}


class Network(Protocol):
    def __call__(self, inputs: NDArray[Any]) -> Floats: ...

    def differentiable(self, inputs: NDArray[Any]) -> tuple[Floats, Backward]: ...


class Autograd:
    """Any module, on any device."""

    def __init__(self, module: nn.Module, device: torch.device, bfloat16: bool) -> None:
        self._module, self._device, self._bfloat16 = module, device, bfloat16

    @torch.no_grad()
    def __call__(self, inputs: NDArray[Any]) -> Floats:
        return self.differentiable(inputs)[0]

    def differentiable(self, inputs: NDArray[Any]) -> tuple[Floats, Backward]:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            outputs = self._module(torch.from_numpy(inputs).to(self._device))

        def backward(by_outputs: Floats) -> None:
            outputs.backward(torch.from_numpy(by_outputs).to(outputs))

        return outputs.detach().cpu().double().numpy(), backward


class ByHand:
    """An MLP on a CPU. At PPO's sizes, modules and autograd cost more than the arithmetic does."""

    def __init__(self, layers: list[Any], activation: type) -> None:
        """The weights and gradients must be in their final place: this keeps views of them."""
        self._forward = [(layer.bias.detach(), layer.weight.detach().T) for layer in layers]
        self._backward = [(x.weight.detach(), x.weight.grad, x.bias.grad) for x in reversed(layers)]
        self._activate, self._derivative = _ACTIVATIONS[activation]
        self._dtype = layers[0].bias.detach().numpy().dtype

    def __call__(self, inputs: NDArray[Any]) -> Floats:
        return self.differentiable(inputs)[0]

    def differentiable(self, inputs: NDArray[Any]) -> tuple[Floats, Backward]:
        *hidden, (last_bias, last_weight) = self._forward
        layer_inputs = [torch.from_numpy(inputs)]
        for bias, weight in hidden:
            layer_inputs.append(self._activate(torch.addmm(bias, layer_inputs[-1], weight)))
        outputs = torch.addmm(last_bias, layer_inputs[-1], last_weight)

        def backward(by_outputs: Floats) -> None:
            error = torch.from_numpy(by_outputs.astype(self._dtype))
            for weight, by_weight, by_bias in self._backward:
                layer_input = layer_inputs.pop()
                by_weight.addmm_(error.T, layer_input)
                by_bias.add_(error.sum(0))
                if layer_inputs:
                    error = self._derivative(error.mm(weight), layer_input)

        return outputs.numpy().astype(np.float64), backward


def runner(module: nn.Module, device: torch.device, bfloat16: bool) -> Network:
    mlp: Any = module
    if type(module) is MLP and device.type == "cpu" and not bfloat16:
        linear, activation = [*mlp.trunk[::2], mlp.last_layer], type(mlp.trunk[-1])
        plain = [type(x) for x in mlp.trunk] == [nn.Linear, activation] * (len(linear) - 1)
        if plain and activation in _ACTIVATIONS and type(mlp.last_layer) is nn.Linear:
            return ByHand(linear, activation)
    return Autograd(module, device, bfloat16)
