"""Matrix products at a small network's sizes, each compiled for its shape and its strides.

At these sizes a BLAS spends much of its time on packing and on ragged edges, and MKL leaves
AVX-512 unused on AMD's processors. Here a tile of the result stays in registers while its sums
run. Each sum goes in the order of the inner axis, so the result does not depend on the tiles.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numba
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from torch import Tensor

from harness.kernels.jit import jit
from harness.kernels.simd import broadcast

# The most entries in the smallest matrix, and in the right-hand one, which is read again and again.
# Beyond them, a BLAS's blocking for the caches can win.
_SMALLEST, _RIGHT = 1 << 15, 1 << 18
_MOST_ROWS = 8  # of a tile: enough sums at once to hide a multiply-add's latency
_RUN = 64  # terms of a sum at a time, where each lies in another cache line of the left matrix
_INDEX = ir.IntType(64)


class Registers(NamedTuple):
    """A processor's vector registers, and how a tile uses them."""

    size: int  # in bytes
    sums: int  # how many hold the tile. The others hold its operands
    across: int  # the most in a row of the tile


AVX512, AVX2 = Registers(64, sums=24, across=4), Registers(32, sums=12, across=3)


@cache
def host_registers() -> Registers | None:
    """Those of the processor that numba compiles for, or None if no tile has been chosen for it."""
    features = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
    return AVX512 if "+avx512f" in features else AVX2 if {"+avx2", "+fma"} <= features else None


def bind_bmm(a: Tensor, b: Tensor, out: Tensor) -> Callable[[], object]:
    """A call that writes to `out` the product of what `a` and `b` then hold."""
    registers, (count, m, k), n = host_registers(), a.shape, b.shape[2]
    if (
        registers is None
        or count != 1
        or out.dtype not in (torch.float32, torch.float64)
        or out.stride(2) != 1
        or not 0 < min(m * k, k * n, m * n) <= _SMALLEST
        or k * n > _RIGHT
    ):
        return partial(torch.bmm, a, b, out=out)
    tensors = a, b, out, b.new_empty(1, k, n)
    strides = tuple(x.stride()[1:] for x in tensors)
    kernel = _compile((m, k, n), strides, out.element_size(), registers)
    call = partial(kernel, *(x.data_ptr() for x in tensors))
    vars(call)["tensors"] = tensors  # they must live as long as their addresses
    return call


class _Matrix(NamedTuple):
    """A matrix in the code being written. An index is a number, or a value in that code."""

    builder: Any
    start: Any
    strides: tuple[int, ...]

    def corner(self, *indices: Any) -> "_Matrix":
        """The part that begins at a row and a column."""
        start = self.start
        for index, stride in zip(indices, self.strides, strict=True):
            steps = _INDEX(index) if isinstance(index, int) else index
            start = self.builder.gep(start, [self.builder.mul(steps, _INDEX(stride))])
        return self._replace(start=start)

    def load(self, row: Any, column: Any, kind: Any) -> Any:
        return self.builder.load(self._pointer(row, column, kind), align=1)

    def store(self, row: Any, column: Any, value: Any) -> None:
        self.builder.store(value, self._pointer(row, column, value.type), align=1)

    def _pointer(self, row: Any, column: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.corner(row, column).start, kind.as_pointer())


def _pieces(builder: Any, size: int, step: int) -> Iterator[tuple[Any, int]]:
    """Starts and lengths that cover `size`: one loop for the whole steps, and then the rest."""
    if size >= step:
        with cgutils.for_range(builder, _INDEX(size // step)) as loop:
            yield builder.mul(loop.index, _INDEX(step)), step
    if size % step:
        yield size - size % step, size % step


@cache
def _compile(
    shape: tuple[int, int, int],
    strides: tuple[tuple[int, ...], ...],
    itemsize: int,
    registers: Registers,
) -> Callable[..., None]:
    """A function of four addresses: a's, b's, the result's, and that of room for a copy of b."""
    m, k, n = shape
    real, length = ir.FloatType() if itemsize == 4 else ir.DoubleType(), registers.size // itemsize
    vectors = ceil(n / length)
    across = ceil(vectors / ceil(vectors / registers.across))  # tiles of even widths

    def tile(a: _Matrix, b: _Matrix, out: _Matrix, sizes: tuple[int, ...], goes_on: bool) -> None:
        builder, (height, depth, width) = out.builder, sizes
        # The last vector overlaps the one before it. A shorter one would cost registers of its own.
        kind = ir.VectorType(real, min(length, width))
        starts = [min(j, width - kind.count) for j in range(0, width, length)]
        sums = {
            place: cgutils.alloca_once_value(
                builder, out.load(*place, kind) if goes_on else kind(None)
            )
            for place in product(range(height), starts)
        }
        for p, _ in _pieces(builder, depth, 1):
            column, row = a.corner(0, p), {j: b.load(p, j, kind) for j in starts}
            for (i, j), total in sums.items():
                factor = broadcast(builder, column.load(i, 0, real), kind.count)
                term = builder.fmul(factor, row[j], flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for (i, j), total in sums.items():
            out.store(i, j, builder.load(total))

    def add_up(a: _Matrix, b: _Matrix, out: _Matrix, depth: int, goes_on: bool) -> None:
        for j, width in _pieces(out.builder, n, across * length):
            for i, height in _pieces(out.builder, m, min(_MOST_ROWS, registers.sums // across)):
                corners = a.corner(i, 0), b.corner(0, j), out.corner(i, j)
                tile(*corners, (height, depth, width), goes_on)

    def emit(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        starts = (builder.inttoptr(address, real.as_pointer()) for address in addresses)
        a, b, out, copy = map(partial(_Matrix, builder), starts, strides)
        if b.strides[1] != 1:
            with cgutils.loop_nest(builder, [_INDEX(k), _INDEX(n)], _INDEX) as (p, j):
                copy.store(p, j, b.load(p, j, real))
            b = copy
        run = min(k, _RUN) if a.strides[1] != 1 else k
        add_up(a, b, out, run, goes_on=False)
        for p, depth in _pieces(builder, k - run, run):
            add_up(a.corner(0, run).corner(0, p), b.corner(run, 0).corner(p, 0), out, depth, True)

    @intrinsic
    def multiply(typing: Any, a: Any, b: Any, out: Any, copy: Any) -> Any:
        return numba.void(a, b, out, copy), emit

    return jit(lambda a, b, out, copy: multiply(a, b, out, copy))
