"""torchgfn's ReLU MLP over one-hot slots, forwards and backwards, on the flat parameter buffer.

A one-hot input makes the first layer a sum of a few weight rows, and its gradient a scatter.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from launcher.gflownet.fast.matmul import TILE_BYTES, add_product, transpose_columns
from launcher.jit import kernel, leaf_kernel

BLOCK = 120  # rows that pass through all layers together, so that they stay in cache
# Rows whose stride is a power of two compete for a few cache sets. One more line spreads them.
PADDING = 16


class Network(NamedTuple):
    """One trunk and its heads, as offsets into the flat buffer."""

    width: int
    n_values: int  # of each input slot
    layers: NDArray[np.int64]  # [n_layers, 2] weight (stored as [inputs, width]) and bias
    heads: NDArray[np.int64]  # [n_heads, 4] weight ([outputs, width]), bias, outputs, first column


@kernel
def forward(
    net: Network, weights: Any, slots: Any, start: int, stop: int, hidden: Any, outputs: Any
) -> None:
    """Compute `outputs[start:stop]`.

    `hidden` is [n_layers, rows, width + PADDING]. If it has a row for every state, it keeps their
    activations for `backward`. Otherwise it is scratch space for one block.
    """
    width = net.width
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        base = first if hidden.shape[1] >= len(outputs) else 0
        for layer in range(len(net.layers)):
            weight, bias = net.layers[layer]
            block = hidden[layer][base : base + count]
            for row in range(count):
                _copy(block[row], weights[bias : bias + width])
                for slot in range(slots.shape[1] if layer == 0 else 0):
                    hot = weight + (slot * net.n_values + slots[first + row, slot]) * width
                    _add(block[row], weights[hot : hot + width])
            if layer:
                matrix = _matrix(weights, weight, width, width)
                add_product(
                    block[:, :width], hidden[layer - 1, base : base + count, :width], matrix
                )
            for row in range(count):
                _relu(block[row], width)

        top = hidden[len(net.layers) - 1][base : base + count]
        for head in range(len(net.heads)):
            weight, bias, size, column = net.heads[head]
            for row in range(count):
                for output in range(size):
                    line = weights[weight + output * width : weight + (output + 1) * width]
                    outputs[first + row, column + output] = weights[bias + output] + _dot(
                        top[row], line
                    )


@kernel
def backward(
    net: Network, weights: Any, gradients: Any, slots: Any, hidden: Any, errors: Any, scratch: Any
) -> None:
    """Add the gradient that follows from `errors`, the loss's derivative by each output.

    A unit that is off for every state passes no gradient. A quarter of them often are, so the
    products leave them out. `scratch` is [2 * n_layers + 1, max(BLOCK, width), width + PADDING].
    """
    width, last = net.width, len(net.layers) - 1
    units, n_live = np.empty((last + 1, width), np.uint64), np.empty(last + 1, np.int64)
    for layer in range(1, last + 1):
        n_live[layer] = _live_units(hidden[layer][: len(errors)], scratch[0, 0], units[layer])
        matrix = _matrix(weights, net.layers[layer, 0], width, width)
        transpose_columns(scratch[2 * layer + 1], matrix, units[layer][: n_live[layer]])
        _clear(scratch[2 * layer + 2][:width])

    for first in range(0, len(errors), BLOCK):
        count = min(BLOCK, len(errors) - first)
        block = hidden[:, first : first + count]
        # The derivative by this layer's activations, and room for that of the layer below.
        delta, spare = scratch[0][:count], scratch[1][:count]
        _clear(delta)
        for head in range(len(net.heads)):
            weight, bias, size, column = net.heads[head]
            error = errors[first : first + count, column : column + size]
            add_product(_matrix(gradients, weight, size, width), error.T, block[last, :, :width])
            add_product(delta[:, :width], error, _matrix(weights, weight, size, width))
            for row in range(count):
                for output in range(size):
                    gradients[bias + output] += error[row, output]

        for layer in range(last, -1, -1):
            weight, bias = net.layers[layer]
            for row in range(count):
                _through_relu(
                    delta[row], hidden[layer, first + row], gradients[bias : bias + width]
                )
                for slot in range(slots.shape[1] if layer == 0 else 0):
                    hot = weight + (slot * net.n_values + slots[first + row, slot]) * width
                    _add(gradients[hot : hot + width], delta[row][:width])
            if layer:
                live = n_live[layer]
                for row in range(count):
                    _gather(scratch[2, row], delta[row], units[layer][:live])
                packed, inputs = scratch[2, :count, :live], block[layer - 1, :, :width].T
                add_product(scratch[2 * layer + 2, :width, :live], inputs, packed)
                _clear(spare)
                add_product(spare[:, :width], packed, scratch[2 * layer + 1, :live, :width])
                delta, spare = spare, delta

    for layer in range(1, last + 1):
        for row in range(width):
            line = gradients[net.layers[layer, 0] + row * width :]
            _scatter_add(line, scratch[2 * layer + 2, row], units[layer][: n_live[layer]])


@leaf_kernel
def _live_units(activations: Any, totals: Any, units: Any) -> int:
    """Put the units that are ever on first, and return how many, rounded up to whole tiles."""
    width = len(units)
    _copy(totals, activations[0][:width])
    for row in range(1, len(activations)):
        _add(totals, activations[row][:width])
    live, dead = 0, width
    for unit in range(width):
        if totals[unit] == 0:
            dead -= 1
            units[dead] = unit
        else:
            units[live] = unit
            live += 1
    return min(width, live + -live % (TILE_BYTES // activations.itemsize))


@kernel
def _matrix(flat: Any, offset: int, rows: int, columns: int) -> Any:
    # The slice gives it the type of the other operands, so that `add_product` is compiled once.
    return flat[offset : offset + rows * columns].reshape(rows, columns)[:, :columns]


# Loops over whole contiguous rows, which is the form that LLVM vectorises.


@leaf_kernel
def _copy(target: Any, source: Any) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@leaf_kernel
def _add(target: Any, source: Any) -> None:
    for i in range(len(source)):
        target[i] += source[i]


@leaf_kernel
def _gather(target: Any, source: Any, places: Any) -> None:
    for i in range(len(places)):
        target[i] = source[places[i]]


@leaf_kernel
def _scatter_add(target: Any, source: Any, places: Any) -> None:
    for i in range(len(places)):
        target[places[i]] += source[i]


@leaf_kernel
def _dot(row: Any, weights: Any) -> Any:
    total = weights.dtype.type(0)
    for i in range(len(weights)):
        total += row[i] * weights[i]
    return total


@leaf_kernel
def _relu(row: Any, width: int) -> None:
    zero = row.dtype.type(0)
    for i in range(width):
        row[i] = zero if row[i] < zero else row[i]


@leaf_kernel
def _through_relu(delta: Any, activations: Any, bias_gradient: Any) -> None:
    zero = delta.dtype.type(0)
    for i in range(len(bias_gradient)):
        value = delta[i]
        value = value if activations[i] > zero else zero
        delta[i] = value
        bias_gradient[i] += value


@leaf_kernel
def _clear(rows: Any) -> None:
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            rows[row, i] = 0
