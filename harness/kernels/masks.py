"""A comparison of many numbers as the bits of one integer, which numba has no way to write."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

MASK_BITS = 32


@intrinsic
def mask_above(typing: Any, row: Any, start: Any, bar: Any) -> Any:
    """Bit n is set if `row[start + n] > bar`. The row is contiguous, and long enough."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(row)(context, builder, arguments[0]).data
        kind = ir.VectorType(context.get_value_type(row.dtype), MASK_BITS)
        place = builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())
        first = builder.insert_element(kind(ir.Undefined), arguments[2], ir.IntType(32)(0))
        bars = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), MASK_BITS)(None))
        above = builder.fcmp_ordered(">", builder.load(place, align=4), bars)
        return builder.zext(builder.bitcast(above, ir.IntType(MASK_BITS)), ir.IntType(64))

    return types.int64(row, types.intp, row.dtype), emit


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit
