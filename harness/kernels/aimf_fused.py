"""AIMF's costly operations: products over pairs of users, or of users and items.

Their inner axis is only a few numbers wide, where matrix products do poorly, and their results
would not stay in cache. So they have fused kernels, in `aimf_cpu` and `aimf_gpu`. The torch code
here is the definition: it serves every other case, and the tests compare the two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, wraps
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from harness.kernels import aimf_cpu
from harness.kernels.fallback import AIMF_KERNELS, CompileError, compiling, taken

P = ParamSpec("P")
T = TypeVar("T")

# The kernels unroll the inner axis. Past these widths, torch is faster.
WIDEST = {"softmax": 10, "cpu attention": 40, "extremes": 40, "product": 128}
_CELLS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 26}  # on a CPU, what stays in cache


@dataclass(frozen=True)
class Sparse:
    """A matrix by its listed cells, in the order of rows and then of columns. The others are 0."""

    shape: tuple[int, int]
    places: Tensor  # row × columns + column
    rows: Tensor
    columns: Tensor
    starts: Tensor  # of each row, and the end of the last
    values: Tensor

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> "Sparse":
        places, order = (rows * shape[1] + columns).sort()
        rows, columns, values = rows[order], columns[order], values[order]
        starts = torch.searchsorted(rows, torch.arange(shape[0] + 1, device=rows.device))
        return cls(shape, places, rows, columns, starts, values)

    @cached_property
    def dense(self) -> Tensor:
        return self.values.new_zeros(self.shape).index_put_((self.rows, self.columns), self.values)

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        places = rows * self.shape[1] + columns
        found = torch.searchsorted(self.places, places).clamp(max=len(self.places) - 1)
        return self.values[found] * (self.places[found] == places)

    def times(self, other: Tensor) -> Tensor:
        if not other.is_cpu or other.shape[1] > WIDEST["product"]:
            return self.dense @ other
        return sparse_product(self.values, self.rows, self.columns, other, self.shape[0])


def _gpu_kernels() -> Any:
    if AIMF_KERNELS in taken or not _has_triton():
        return None
    with compiling(AIMF_KERNELS):
        from harness.kernels import aimf_gpu
    return aimf_gpu


@cache
def _has_triton() -> bool:
    return bool(find_spec("triton"))


def or_with_torch(function: Callable[P, T]) -> Callable[P, T]:
    """If a GPU's kernel cannot be built, `function` runs again from its start, without any."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except CompileError as error:
            error.note_fallback()
        return function(*args, **kwargs)

    return guarded


def _kernels(like: Tensor, kind: str, width: int) -> Any:
    """The module of kernels for such a tensor, if there is one."""
    if like.dtype != torch.float32 or width > WIDEST[kind]:
        return None
    return _gpu_kernels() if like.is_cuda else aimf_cpu


def _rows_at_once(width: int, like: Tensor) -> int:
    return max(1, _CELLS_AT_ONCE[like.device.type] // width)


def attention(qkv: Tensor) -> Tensor:
    """softmax(QKᵀ / √width) V: (3, heads, width, tokens) → (heads, width, tokens)."""
    width = qkv.shape[2]
    if kernels := _kernels(qkv, "cpu attention" if qkv.is_cpu else "softmax", width):
        return _Attention.apply(kernels, qkv.contiguous())
    # Torch's fused kernels want a batch axis, and a width that 8 divides.
    q, k, v = pad(qkv.mT, (0, -width % 8)).contiguous().unsqueeze(1)
    return scaled_dot_product_attention(q, k, v, scale=width**-0.5)[0, :, :, :width].mT


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Any, qkv: Tensor) -> Tensor:
        out, norms = kernels.attend(qkv)
        ctx.kernels = kernels
        ctx.save_for_backward(qkv, out, norms)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (qkv, out, norms), grad = ctx.saved_tensors, grad.contiguous()
        return None, ctx.kernels.attend_back(qkv, grad, (grad * out).sum(1), norms)


class _Fused(torch.autograd.Function):
    """A kernel whose gradient, for its first two inputs, is computed from the inputs alone."""

    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, *inputs: Tensor) -> Tensor:
        inputs = tuple(x.contiguous() for x in inputs)
        ctx.back = backward
        ctx.save_for_backward(*inputs)
        return forward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        return None, None, *ctx.back(*inputs, grad.contiguous()), *(None for _ in inputs[2:])


def summed_softmax(queries: Tensor, windows: Tensor) -> Tensor:
    """The softmax over keys of query · window, summed over windows: (M, keys).

    `queries` is (M, d), and `windows` (keys, d, N) with d keys. The M×N×d scores are never held
    whole, so the gradient forms them again.
    """
    dim, _, count = windows.shape
    if kernels := _kernels(queries, "softmax", dim):
        return _Fused.apply(kernels.slide, kernels.slide_back, queries.T, windows).T

    def weigh(part: Tensor, columns: Tensor) -> Tensor:
        return (part @ columns).view(-1, dim, count).softmax(1).sum(2)

    columns = windows.transpose(0, 1).flatten(1)
    return torch.cat(
        [
            checkpoint(weigh, part, columns, use_reentrant=False, preserve_rng_state=False)
            for part in queries.split(_rows_at_once(dim * count, queries))
        ]
    )


def dot_cells(left: Tensor, right: Tensor, users: Tensor, items: Tensor) -> Tensor:
    """The cells (users, items) of left · rightᵀ."""
    if kernels := _kernels(left, "product", left.shape[1]):
        return _Fused.apply(kernels.cells, kernels.cells_back, left, right, users, items)
    return (left.index_select(0, users) * right.index_select(0, items)).sum(1)


def sparse_product(
    values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, count: int
) -> Tensor:
    """S · dense, where S has `count` rows, and the fixed `values` in its cells (rows, columns)."""
    if dense.is_cpu and _kernels(dense, "product", dense.shape[1]):
        return _SparseProduct.apply(values, rows, columns, dense, count)
    terms = values.unsqueeze(1) * dense.index_select(0, columns)
    return dense.new_zeros(count, dense.shape[1]).index_add_(0, rows, terms)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, count: int
    ) -> Tensor:
        ctx.count = len(dense)
        ctx.save_for_backward(values, columns, rows)  # the transpose
        return aimf_cpu.spread(values, rows, columns, dense.contiguous(), count)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, rows, columns = ctx.saved_tensors
        return None, None, None, sparse_product(values, rows, columns, grad, ctx.count), None


@torch.no_grad()
def extremes(base: Sparse, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The rows, and the columns, of the lowest and the highest cell of base + left · rightᵀ."""
    right = right.T.contiguous()
    kernels = _kernels(left, "extremes", left.shape[1])
    if kernels is aimf_cpu:
        reach = aimf_cpu.reach(base.starts, base.columns, base.values, left.contiguous(), right)
    elif kernels:
        reach = kernels.reach(base.dense, left.T.contiguous(), right)
    else:
        step = _rows_at_once(base.shape[1], left)
        parts = zip(base.dense.split(step), left.split(step), strict=True)
        blocks = (torch.addmm(rows, part, right) for rows, part in parts)
        reach = torch.cat([torch.stack([-x.amin(1), x.amax(1)]) for x in blocks], 1)
    rows, columns = reach.argmax(1), torch.arange(base.shape[1], device=left.device)
    lines = torch.addmm(base.at(rows[:, None], columns), left[rows], right)
    lines[0].neg_()
    return rows, lines.argmax(1)
