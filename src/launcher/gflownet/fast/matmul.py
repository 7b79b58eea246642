"""Matrix products for a handful of rows.

A rollout multiplies a few states at a time by the same weights. BLAS repacks those weights on
every call, which costs more than the product does. This reads both operands where they lie, and
keeps a tile of the result in vector registers.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from launcher.jit import leaf_kernel

# Two vectors wide and six rows high: twelve sums, two operands and a broadcast fill the sixteen
# registers of AVX2, and that many sums in flight hide the latency of a multiply-add.
TILE_BYTES = 128 if binding.get_host_cpu_features().get("avx512f") else 64


def _tile(rows: int) -> Any:
    """Return `add(c, a, b, i, j)`: c[i:i+rows, j:j+width] += a[i:i+rows] @ b[:, j:j+width]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, a, b = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
        )
        i, j = arguments[3:]
        dtype = signature.args[0].dtype
        scalar = context.get_value_type(dtype)
        width = TILE_BYTES * 8 // dtype.bitwidth
        vector = ir.VectorType(scalar, width)
        multiply_add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector, [vector] * 3),
            f"llvm.fmuladd.v{width}f{dtype.bitwidth}",
        )

        def address(array: Any, row: Any, column: Any) -> Any:
            down, across = cgutils.unpack_tuple(builder, array.strides)
            offset = builder.add(builder.mul(row, down), builder.mul(column, across))
            return builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])

        def load(place: Any, kind: Any) -> Any:
            return builder.load(builder.bitcast(place, kind.as_pointer()), align=align)

        def broadcast(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, width)(None))

        align = dtype.bitwidth // 8
        a_down, a_across = cgutils.unpack_tuple(builder, a.strides)
        b_down, _ = cgutils.unpack_tuple(builder, b.strides)
        offsets = [builder.mul(a_down, i.type(row)) for row in range(rows)]
        targets = [address(c, builder.add(i, i.type(row)), j) for row in range(rows)]
        sums = [cgutils.alloca_once_value(builder, load(target, vector)) for target in targets]
        # Two moving pointers. Given indices, LLVM multiplies them out anew on every step.
        a_cursor = cgutils.alloca_once_value(builder, address(a, i, i.type(0)))
        b_cursor = cgutils.alloca_once_value(builder, address(b, i.type(0), j))
        with cgutils.for_range(builder, cgutils.unpack_tuple(builder, a.shape)[1]):
            a_place, b_place = builder.load(a_cursor), builder.load(b_cursor)
            operand = load(b_place, vector)
            for offset, total in zip(offsets, sums, strict=True):
                factor = broadcast(load(builder.gep(a_place, [offset]), scalar))
                updated = builder.call(multiply_add, [factor, operand, builder.load(total)])
                builder.store(updated, total)
            builder.store(builder.gep(a_place, [a_across]), a_cursor)
            builder.store(builder.gep(b_place, [b_down]), b_cursor)
        for target, total in zip(targets, sums, strict=True):
            place = builder.bitcast(target, vector.as_pointer())
            builder.store(builder.load(total), place, align=align)

    @intrinsic
    def add(typing_context: Any, c: Any, a: Any, b: Any, i: Any, j: Any) -> Any:
        return types.void(c, a, b, types.intp, types.intp), generate

    return add


_add_6, _add_5, _add_4, _add_3, _add_2, _add_1 = map(_tile, range(6, 0, -1))


@leaf_kernel
def add_product(c: Any, a: Any, b: Any) -> None:
    """c += a @ b. The rows of `b` and `c` must be contiguous; `a` may have any strides."""
    rows, columns = c.shape
    width = TILE_BYTES // c.itemsize
    tiled = columns - columns % width
    for j in range(0, tiled, width):
        i = 0
        # Seven or eight rows go better as two tiles of about four than as six and a thin one.
        while rows - i > 8 or rows - i == 6:
            _add_6(c, a, b, i, j)
            i += 6
        if rows - i > 5:
            _add_4(c, a, b, i, j)
            i += 4
        if rows - i == 5:
            _add_5(c, a, b, i, j)
        elif rows - i == 4:
            _add_4(c, a, b, i, j)
        elif rows - i == 3:
            _add_3(c, a, b, i, j)
        elif rows - i == 2:
            _add_2(c, a, b, i, j)
        elif rows - i == 1:
            _add_1(c, a, b, i, j)
    if tiled < columns:
        for i in range(rows):
            for k in range(a.shape[1]):
                for j in range(tiled, columns):
                    c[i, j] += a[i, k] * b[k, j]


@leaf_kernel
def transpose_columns(target: Any, source: Any, columns: Any) -> None:
    """target[j] = source[:, columns[j]], in strips, so that each cache line is read once."""
    rows = len(source)
    strips = rows - rows % 8
    for top in range(0, strips, 8):
        for j in range(len(columns)):
            for i in range(8):
                target[j, np.uint64(top + i)] = source[np.uint64(top + i), columns[j]]
    for i in range(strips, rows):
        for j in range(len(columns)):
            target[j, i] = source[i, columns[j]]
