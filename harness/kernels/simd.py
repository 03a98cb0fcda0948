"""What numba lacks for loops that should become vector code.

Numba's cache of a kernel does not notice a change to this file: delete `__pycache__` after one.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy import float32

LANES = 256  # the length of a vector loop, whose arrays stay in the first-level cache

kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
inline = numba.njit(inline="always")


def constant(size: int) -> tuple[int, ...]:
    """A tuple's length is part of its type, so a kernel is compiled for it, with loops unrolled."""
    return (0,) * size


@intrinsic(prefer_literal=True)
def local(_: Any, shape: Any) -> Any:
    """An unset float32 array on the stack. Each size in `shape` is a literal or a `constant`.

    The compiler knows that it overlaps nothing, and keeps a small one in registers.
    """
    sizes = [n.literal_value if hasattr(n, "literal_value") else len(n) for n in shape]
    kind = types.Array(types.float32, len(sizes), "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(ir.FloatType(), int(np.prod(sizes))))
        memory.align = 64
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(memory, array.data.type)
        lengths, strides = (
            [context.get_constant(types.intp, n) for n in numbers]
            for numbers in (sizes, np.empty(sizes, float32).strides)
        )
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=4, meminfo=None
        )
        return array._getvalue()

    return kind(shape), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded alike wherever it is used."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 3)
        function = builder.module.declare_intrinsic("llvm.fmuladd", [ir.FloatType()], kind)
        return builder.call(function, arguments)

    return types.float32(types.float32, types.float32, types.float32), generate


@intrinsic
def add(_: Any, total: Any, term: Any) -> Any:
    """total + term, in a sum that may be taken in any order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc", "contract"))

    return types.float32(types.float32, types.float32), generate


@intrinsic
def add_scaled(_: Any, width: Any, total: Any, factor: Any, term: Any) -> Any:
    """total += factor × term, for contiguous arrays of the `constant` length `width`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), len(width))
        target, source = (
            builder.bitcast(
                context.make_array(signature.args[n])(context, builder, arguments[n]).data,
                vector.as_pointer(),
            )
            for n in (1, 3)
        )
        factors = vector(None)
        for n in range(len(width)):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(n))
        scaled = builder.fmul(factors, builder.load(source, align=4))
        builder.store(builder.fadd(builder.load(target, align=4), scaled), target, align=4)

    return types.void(width, total, types.float32, term), generate


@inline
def exp2(x: float) -> Any:
    """2ˣ for x up to 127, to a relative 3 × 10⁻⁷. The library's would keep a loop scalar."""
    y = float32(-100) if x < float32(-100) else x  # NaN passes through
    whole = np.rint(y)
    r = y - whole
    series = float32(0.055507338) + r * (float32(0.00967151833) + r * float32(0.00132647234))
    series = float32(1) + r * (float32(0.693146978) + r * (float32(0.24022242) + r * series))
    # Adding 1.5 × 2²³ leaves an integer in the lowest bits.
    bits = float32(whole + float32(3 * 2**22 + 127)).view(np.int32)
    return series * np.int32(bits << 23).view(float32)
