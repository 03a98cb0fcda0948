"""What numba lacks for loops that should become vector code.

A `Vector` is a table's row as one value, so that arithmetic on it is vector code at any width. LLVM
leaves a short loop over a row scalar, and guards a longer one with tests for overlap.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy import float32

from harness.kernels.jit import inline

LANES = 256  # the length of a vector loop, whose arrays stay in the first-level cache
_INT = ir.IntType(32)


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


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and the code of an intrinsic on float32 numbers, or on vectors and numbers."""
    result: Any = next((kind for kind in kinds if isinstance(kind, Vector)), types.float32)
    given = [kind if kind == result else getattr(result, "dtype", result) for kind in kinds]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = (
            x if kind == result else broadcast(builder, x, result.width)
            for x, kind in zip(arguments, given, strict=True)
        )
        return emit(builder, *operands)

    return result(*given), generate


def _llvm(name: str, builder: Any, *operands: Any) -> Any:
    """One of LLVM's functions whose result has its operands' type."""
    kind = operands[0].type
    vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if vector else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded alike wherever it is used."""
    return _elementwise(partial(_llvm, "fmuladd"), a, b, c)


@intrinsic
def at_least(_: Any, x: Any, bound: Any) -> Any:
    """A NaN in `x` passes through."""
    return _elementwise(lambda to, a, b: to.select(to.fcmp_ordered("<", a, b), b, a), x, bound)


@intrinsic
def at_most(_: Any, x: Any, bound: Any) -> Any:
    return _elementwise(lambda to, a, b: to.select(to.fcmp_ordered(">", a, b), b, a), x, bound)


@intrinsic
def add(_: Any, total: Any, term: Any) -> Any:
    """total + term, in a sum that may be taken in any order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc", "contract"))

    return types.float32(types.float32, types.float32), generate


@intrinsic
def _rounded(_: Any, x: Any) -> Any:
    return _elementwise(partial(_llvm, "rint"), x)


@intrinsic
def _as_exponent(_: Any, x: Any) -> Any:
    """The float32 whose exponent is the lowest bits of `x`."""

    def emit(builder: Any, x: Any) -> Any:
        whole = ir.VectorType(_INT, x.type.count) if isinstance(x.type, ir.VectorType) else _INT
        return builder.bitcast(builder.shl(builder.bitcast(x, whole), whole(23)), x.type)

    return _elementwise(emit, x)


@inline
def exp2(x: Any) -> Any:
    """2ˣ for x up to 127, to a relative 3 × 10⁻⁷. The library's would keep a loop scalar."""
    y = at_least(x, float32(-100))
    whole = _rounded(y)
    r = y - whole
    series = float32(0.055507338) + r * (float32(0.00967151833) + r * float32(0.00132647234))
    series = float32(1) + r * (float32(0.693146978) + r * (float32(0.24022242) + r * series))
    # Adding 1.5 × 2²³ leaves an integer in the lowest bits.
    return series * _as_exponent(whole + float32(3 * 2**22 + 127))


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


@inline
def rectified(vector: Any) -> Any:
    return at_least(vector, float32(0))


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
    return _elementwise(partial(_llvm, "sqrt"), vector)


@overload(np.sqrt, strict=False)
def _vector_sqrt(x: Any) -> Any:
    return (lambda x: _sqrt(x)) if isinstance(x, Vector) else None


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """An operator on two vectors, or on a vector and a number, which takes the vector's type."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _elementwise(lambda builder, x, y: getattr(builder, instruction)(x, y), a, b)

    @overload(operation, strict=False)
    def _(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if Vector in (type(a), type(b)) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
