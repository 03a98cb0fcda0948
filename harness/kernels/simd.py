"""What numba lacks for loops that should become vector code.

A `Vector` is a table's row as one value, so that arithmetic on it is vector code at any width. LLVM
leaves a short loop over a row scalar, and guards a longer one with tests for overlap.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy import float32

from harness.kernels.jit import inline

LANES = 256  # the length of a vector loop, whose arrays stay in the first-level cache
_INT = ir.IntType(32)


def constant(size: int) -> tuple[int, ...]:
    """A tuple's length is part of its type, so a kernel is compiled for it, with loops unrolled."""
    return (0,) * size


def _size(kind: Any) -> int:
    """The number for which the type of a literal, or of a `constant`, stands."""
    return kind.literal_value if hasattr(kind, "literal_value") else len(kind)


@intrinsic(prefer_literal=True)
def local(_: Any, shape: Any) -> Any:
    """An unset float32 array on the stack. Each size in `shape` is a literal or a `constant`.

    The compiler knows that it overlaps nothing, and keeps a small one in registers.
    """
    sizes = [_size(n) for n in shape]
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


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    """In LLVM's terms, a vector of `width` copies."""
    first = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


def _row(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, vector: Vector) -> Any:
    assert (kind.layout, kind.dtype) == ("C", vector.dtype)
    data = context.make_array(kind)(context, builder, matrix).data
    return builder.gep(data, [builder.mul(row, row.type(vector.width))])


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, row: Any, width: Any) -> Any:
    """A row of a contiguous array taken as (rows, width), for a literal or `constant` width."""
    vector = Vector(array.dtype, _size(width))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _row(context, builder, array, arguments[0], arguments[1], vector)
        pointer = builder.bitcast(start, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector(array, types.intp, width), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _row(context, builder, array, arguments[0], arguments[1], vector)
        builder.store(arguments[2], builder.bitcast(start, arguments[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, number: Any, width: Any) -> Any:
    """A vector of `width` copies."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast(builder, arguments[0], _size(width))

    return Vector(number, _size(width))(number, width), emit


@intrinsic
def rectified(typing: Any, vector: Any) -> Any:
    """ReLU. NaN passes through."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, zeros = arguments[0], arguments[0].type(None)
        return builder.select(builder.fcmp_ordered("<", x, zeros), zeros, x)

    return vector(vector), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start loading the cache line at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *map(_INT, (1, 3, 1))])

    return types.void(address), emit


@intrinsic
def _sqrt(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.sqrt.v{vector.width}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return vector(vector), emit


@overload(np.sqrt, strict=False)
def _vector_sqrt(x: Any) -> Any:
    return (lambda x: _sqrt(x)) if isinstance(x, Vector) else None


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """An operator on two vectors, or on a vector and a number, which takes the vector's type."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = (
                x if kind == vector else broadcast(builder, x, vector.width)
                for x, kind in zip(arguments, signature.args, strict=True)
            )
            return getattr(builder, instruction)(*operands)

        return vector(*(kind if kind == vector else vector.dtype for kind in (a, b))), emit

    @overload(operation, strict=False)
    def _(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if Vector in (type(a), type(b)) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
