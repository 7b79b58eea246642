"""torchgfn's ReLU MLP over one-hot slots, forwards and backwards, on the flat parameter buffer.

A one-hot input makes the first layer a sum of a few weight rows, and its gradient a scatter.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from launcher.gflownet.fast.matmul import BITS, add_product, transpose_columns
from launcher.jit import kernel, leaf_kernel

BLOCK = BITS  # rows that pass through all layers together, so that they stay in cache
# Rows whose stride is a power of two compete for a few cache sets. One more line spreads them.
PADDING = 16


class Network(NamedTuple):
    """One trunk and its heads, as offsets into the flat buffer.

    The first layer's weight is stored with a row for each input, and all others with a row for
    each output.
    """

    width: int
    n_values: int  # of each input slot
    layers: NDArray[np.int64]  # [n_layers, 2] weight and bias
    heads: NDArray[np.int64]  # [n_heads, 4] weight, bias, outputs, first column


class Room(NamedTuple):
    """What one network works in. Each row is `width + PADDING` long."""

    kept: NDArray[Any]  # [any number of layers, states] the activations of the topmost layers
    passing: NDArray[Any]  # [n_layers, BLOCK] those of the layers below, for one block
    deltas: NDArray[Any]  # [2, BLOCK] derivatives by the activations of two layers
    matrices: NDArray[Any]  # [2, n_layers - 1, width] the weights, by input and by output


@kernel
def load(net: Network, weights: Any, room: Room) -> None:
    """Prepare `room` for `forward` with these weights."""
    units = np.arange(net.width).astype(np.uint64)
    for layer in range(1, len(net.layers)):
        matrix = _matrix(weights, net.layers[layer, 0], net.width, net.width)
        transpose_columns(room.matrices[0, layer - 1], matrix, units)


@kernel
def forward(
    net: Network, weights: Any, room: Room, slots: Any, start: int, stop: int, outputs: Any
) -> None:
    """Compute `outputs[start:stop]`."""
    for first in range(start, stop, BLOCK):
        end = min(first + BLOCK, stop)
        _activate(net, weights, room, slots, first, end, len(net.layers))
        top = _activations(room, len(net.layers) - 1, first, end)
        _heads(net, weights, top, outputs[first:end])


@kernel
def backward(
    net: Network, weights: Any, room: Room, slots: Any, errors: Any, gradients: Any
) -> None:
    """Add the gradient that follows from `errors`, the loss's derivative by each output."""
    width, depth = net.width, len(net.layers)
    for layer in range(1, depth):
        weight = net.layers[layer, 0]
        _copy_rows(room.matrices[1, layer - 1], weights[weight:], width, width)

    for first in range(0, len(errors), BLOCK):
        end = min(first + BLOCK, len(errors))
        _activate(net, weights, room, slots, first, end, depth - len(room.kept))
        delta, below = room.deltas[0][: end - first], room.deltas[1][: end - first]
        block = _activations(room, depth - 1, first, end)
        _clear(delta)
        for head in range(len(net.heads)):
            weight, bias, size, column = net.heads[head]
            error = errors[first:end, column : column + size]
            add_product(_matrix(gradients, weight, size, width), error.T, block[:, :width])
            add_product(delta[:, :width], error, _matrix(weights, weight, size, width))
            for row in range(len(error)):
                for output in range(size):
                    gradients[bias + output] += error[row, output]

        for layer in range(depth - 1, -1, -1):
            weight, bias = net.layers[layer]
            _through_relu(delta, block, gradients[bias : bias + width])
            if layer:
                block, by_unit = _activations(room, layer - 1, first, end), delta[:, :width]
                add_product(_matrix(gradients, weight, width, width), by_unit.T, block[:, :width])
                _clear(below)
                add_product(below[:, :width], by_unit, room.matrices[1, layer - 1, :, :width])
                delta, below = below, delta
        _first_layer(net, gradients, slots[first:end], delta, False)


@kernel
def _activate(
    net: Network, weights: Any, room: Room, slots: Any, first: int, end: int, depth: int
) -> None:
    """Compute the lowest `depth` layers for one block of states."""
    width = net.width
    for layer in range(depth):
        block, bias = _activations(room, layer, first, end), net.layers[layer, 1]
        _copy_rows(block, weights[bias:], width, 0)
        if layer:
            inputs = _activations(room, layer - 1, first, end)[:, :width]
            add_product(block[:, :width], inputs, room.matrices[0, layer - 1, :, :width])
        else:
            _first_layer(net, weights, slots[first:end], block, True)
        _relu(block, width)


@kernel
def _activations(room: Room, layer: int, first: int, end: int) -> Any:
    place = layer - (len(room.passing) - len(room.kept))
    return room.passing[layer][: end - first] if place < 0 else room.kept[place][first:end]


@kernel
def _matrix(flat: Any, offset: int, rows: int, columns: int) -> Any:
    # The slice gives it the type of the other operands, so that `add_product` is compiled once.
    return flat[offset : offset + rows * columns].reshape(rows, columns)[:, :columns]


# Loops over whole contiguous rows, which is the form that LLVM vectorises.


@leaf_kernel
def _first_layer(net: Network, flat: Any, slots: Any, block: Any, forwards: bool) -> None:
    """Add the rows of `flat` that each state's slots pick to its row of `block`, or the reverse."""
    for row in range(len(slots)):
        own = block[row][: net.width]
        for slot in range(slots.shape[1]):
            start = net.layers[0, 0] + (slot * net.n_values + slots[row, slot]) * net.width
            picked = flat[start : start + net.width]
            target, source = (own, picked) if forwards else (picked, own)
            for i in range(len(target)):
                target[i] += source[i]


@leaf_kernel
def _heads(net: Network, weights: Any, block: Any, outputs: Any) -> None:
    for head in range(len(net.heads)):
        weight, bias, size, column = net.heads[head]
        for row in range(len(outputs)):
            inputs = block[row]
            for output in range(size):
                line = weights[weight + output * net.width :][: net.width]
                total = weights[bias + output]
                for i in range(len(line)):
                    total += inputs[i] * line[i]
                outputs[row, column + output] = total


@leaf_kernel
def _relu(block: Any, width: int) -> None:
    # A product, because LLVM turns a choice into masked stores, which are slow on AMD's cores.
    for row in range(len(block)):
        values = block[row]
        for i in range(width):
            values[i] *= block.dtype.type(values[i] > 0)


@leaf_kernel
def _through_relu(delta: Any, block: Any, bias_gradient: Any) -> None:
    for row in range(len(delta)):
        slopes, values = delta[row], block[row]
        for i in range(len(bias_gradient)):
            slope = slopes[i] * block.dtype.type(values[i] > 0)
            slopes[i] = slope
            bias_gradient[i] += slope


@leaf_kernel
def _copy_rows(rows: Any, flat: Any, width: int, stride: int) -> None:
    for row in range(len(rows)):
        target, source = rows[row], flat[row * stride :]
        for i in range(width):
            target[i] = source[i]


@leaf_kernel
def _clear(rows: Any) -> None:
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            rows[row, i] = 0
