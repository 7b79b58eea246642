"""Matrix products that skip the zeros of their left operand.

After a ReLU about half of a row is zero, and so is half of its derivative. A row of the product is
then a sum of half of the right operand's rows. A bit mask names them, and the sum stays in vector
registers. Unlike BLAS, this is nearly as fast for the few rows of one step as it is for many.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from launcher.jit import kernel, leaf_kernel

BITS = 64  # of a mask
# Eight sums in AVX2 registers hide the latency of a multiply-add. BITS rows of that width are
# 16 KiB, which stay in the first cache while the left operand's rows go by.
_WIDE, _NARROW = 256, 64  # bytes


def _address(builder: Any, array: Any, row: Any, column: Any) -> Any:
    down, across = cgutils.unpack_tuple(builder, array.strides)
    offset = builder.add(builder.mul(row, down), builder.mul(column, across))
    return builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])


def _load(builder: Any, place: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


@intrinsic
def _nonzero(typing_context: Any, a: Any, i: Any) -> Any:
    """Return a bit for each of a[i, :BITS], which must be contiguous. NaN is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(a)(context, builder, arguments[0])
        vector = ir.VectorType(context.get_value_type(a.dtype), BITS)
        values = _load(builder, _address(builder, array, arguments[1], cgutils.intp_t(0)), vector)
        return builder.bitcast(builder.fcmp_unordered("!=", values, vector(None)), ir.IntType(BITS))

    return types.uint64(a, types.intp), generate


def _strip(size: int) -> Any:
    """Return `add(c, a, b, i, j, mask)`, which works on `size` bytes of a row, from column j.

    For each bit k of the mask: c[i, j:] += a[i, k] * b[k, j:]
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, a, b = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
        )
        i, j, mask = arguments[3:]
        dtype = signature.args[0].dtype
        scalar, width = context.get_value_type(dtype), 8 * size // dtype.bitwidth
        vector, everywhere = ir.VectorType(scalar, width), ir.VectorType(cgutils.int32_t, width)
        multiply_add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector, [vector] * 3),
            f"llvm.fmuladd.v{width}f{dtype.bitwidth}",
        )

        target = _address(builder, c, i, j)
        total = cgutils.alloca_once_value(builder, _load(builder, target, vector))
        remaining = cgutils.alloca_once_value(builder, mask)
        with cgutils.for_range(builder, builder.ctpop(mask)):
            bits = builder.load(remaining)
            builder.store(builder.and_(bits, builder.sub(bits, bits.type(1))), remaining)
            k = builder.cttz(bits, cgutils.true_bit)
            value = _load(builder, _address(builder, a, i, k), scalar)
            factor = builder.insert_element(vector(None), value, cgutils.int32_t(0))
            factor = builder.shuffle_vector(factor, factor, everywhere(None))
            row = _load(builder, _address(builder, b, k, j), vector)
            builder.store(builder.call(multiply_add, [factor, row, builder.load(total)]), total)
        builder.store(builder.load(total), builder.bitcast(target, vector.as_pointer()), align=1)

    @intrinsic
    def add(typing_context: Any, c: Any, a: Any, b: Any, i: Any, j: Any, mask: Any) -> Any:
        return types.void(c, a, b, types.intp, types.intp, types.uint64), generate

    return add


_add_wide, _add_narrow = _strip(_WIDE), _strip(_NARROW)


@kernel
def add_product(c: Any, a: Any, b: Any) -> None:
    """c += a @ b. The rows of `b` and `c` must be contiguous; `a` may have any strides."""
    masks = np.empty(BITS, np.uint64)
    for k in range(0, a.shape[1], BITS):
        for top in range(0, len(a), BITS):
            block = a[top : top + BITS, k : k + BITS]
            _find_nonzeros(masks, block)
            _add_block(c[top : top + BITS], block, b[k : k + BITS], masks)


@leaf_kernel
def _add_block(c: Any, a: Any, b: Any, masks: Any) -> None:
    rows, columns = c.shape
    wide, narrow = _WIDE // c.itemsize, _NARROW // c.itemsize
    for j in range(0, columns - columns % wide, wide):
        for i in range(rows):
            _add_wide(c, a, b, i, j, masks[i])
    for j in range(columns - columns % wide, columns - columns % narrow, narrow):
        for i in range(rows):
            _add_narrow(c, a, b, i, j, masks[i])
    for j in range(columns - columns % narrow, columns):
        for i in range(rows):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]


@leaf_kernel
def _find_nonzeros(masks: Any, a: Any) -> None:
    """Set bit k of masks[i] where a[i, k] is not zero. `a` is at most BITS by BITS."""
    rows, columns = a.shape
    if columns == BITS and a.strides[1] == a.itemsize:
        for i in range(rows):
            masks[i] = _nonzero(a, i)
    elif rows == BITS and a.strides[0] == a.itemsize:
        for k in range(BITS):
            masks[k] = _nonzero(a.T, k) if k < columns else np.uint64(0)
        _transpose_bits(masks)
    else:
        for i in range(rows):
            mask = np.uint64(0)
            for k in range(columns):
                mask |= np.uint64(a[i, k] != 0) << np.uint64(k)
            masks[i] = mask


@leaf_kernel
def _transpose_bits(masks: Any) -> None:
    """Swap the two off-diagonal quarters of the square, then those of each quarter, and so on."""
    half, low = BITS // 2, np.uint64(2 ** (BITS // 2) - 1)
    while half:
        for corner in range(0, BITS, 2 * half):
            for i in range(corner, corner + half):
                change = ((masks[i] >> np.uint64(half)) ^ masks[i + half]) & low
                masks[i] ^= change << np.uint64(half)
                masks[i + half] ^= change
        half //= 2
        low ^= low << np.uint64(half)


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
