"""Comparisons along a row of scores, as vector code that numba would not write by itself.

A row is contiguous, and its length is a multiple of `STRIPES`. NaN loses every comparison.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from harness.kernels.simd import broadcast

MASK_BITS = 64
STRIPES = 256  # as float32, they fit a processor's vector registers


def _vector(context: Any, builder: Any, kind: Any, array: Any, start: Any, width: int) -> Any:
    """The address of `array[start : start + width]`, as one value."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), width)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def mask_above(typing: Any, row: Any, start: Any, bar: Any) -> Any:
    """Bit n is set if `row[start + n] > bar`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, first, least = arguments
        part = builder.load(_vector(context, builder, row, array, first, MASK_BITS), align=4)
        above = builder.fcmp_ordered(">", part, broadcast(builder, least, MASK_BITS))
        return builder.bitcast(above, ir.IntType(MASK_BITS))

    return types.int64(row, types.intp, row.dtype), emit


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def raise_to_maxima(typing: Any, highest: Any, row: Any) -> Any:
    """`highest[s]` becomes the most of itself and of `row[s::STRIPES]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        length = context.make_array(row)(context, builder, arguments[1]).nitems
        out = _vector(context, builder, highest, arguments[0], length.type(0), STRIPES)
        most = cgutils.alloca_once_value(builder, builder.load(out, align=4))
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(STRIPES)) as at:
            place = _vector(context, builder, row, arguments[1], at[0], STRIPES)
            part, before = builder.load(place, align=4), builder.load(most)
            builder.store(
                builder.select(builder.fcmp_ordered(">", part, before), part, before), most
            )
        builder.store(builder.load(most), out, align=4)

    return types.void(highest, row), emit
