"""The kernels of `aimf_fused` for a CPU, in numba. Tensors are contiguous, and ids unchecked.

A kernel copies a block of the long axis into `LANES` lanes, with zeros past the end, and meets each
entry of the other axis in one vector loop. Powers are in base 2.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor
from torch.nn.functional import pad

from harness.kernels.jit import inline, jit
from harness.kernels.narrow_attention import attend as attend
from harness.kernels.narrow_attention import attend_back as attend_back
from harness.kernels.simd import LANES, add, constant, exp2, fma, load, local, store

_LOG2_E = float(np.log2(np.e))
_kernel = jit(fastmath={"contract"})


def _call(function: Callable[..., None], width: int, *tensors: Tensor) -> None:
    function(constant(width), *(x.numpy(force=True) for x in tensors))


@inline
def _fill(lanes: ndarray, source: ndarray, start: int) -> None:
    for t in range(len(lanes)):
        for n in range(LANES):
            lanes[t, n] = source[t, start + n] if start + n < source.shape[1] else 0


@inline
def _drain(lanes: ndarray, target: ndarray, start: int) -> None:
    for t in range(len(lanes)):
        for n in range(min(LANES, target.shape[1] - start)):
            target[t, start + n] = lanes[t, n]


@inline
def _clear(array: ndarray) -> None:
    for index in np.ndindex(array.shape):
        array[index] = 0


@inline
def _column(vector: ndarray, source: ndarray, at: int) -> None:
    for t in range(len(vector)):
        vector[t] = source[t, at]


@inline
def _dot(vector: ndarray, lanes: ndarray, n: Any) -> Any:
    total = float32(0)
    for t in range(len(vector)):
        total = fma(vector[t], lanes[t, n], total)
    return total


@inline
def _exponentiate(scores: ndarray, norm: ndarray) -> None:
    """Makes scores (keys, LANES) a softmax's numerators, and `norm` the inverse of their sum."""
    tops = local((LANES,))
    for n in range(LANES):
        top, norm[n] = scores[0, n], 0
        for key in range(1, len(scores)):
            top = max(top, scores[key, n])
        tops[n] = top
    for key in range(len(scores)):
        for n in range(LANES):
            scores[key, n] = exp2(scores[key, n] - tops[n])
            norm[n] += scores[key, n]
    for n in range(LANES):
        norm[n] = float32(1) / norm[n]


@_kernel
def _slide(dim: Any, queries: ndarray, windows: ndarray, out: ndarray) -> None:
    lanes, totals = local((dim, LANES)), local((dim, LANES))
    window, powers, norm = local((dim,)), local((dim, LANES)), local((LANES,))
    for start in range(0, queries.shape[1], LANES):
        _fill(lanes, queries, start)
        _clear(totals)
        for j in range(windows.shape[2]):
            for key in range(len(dim)):
                _column(window, windows[key], j)
                for n in range(LANES):
                    powers[key, n] = _dot(window, lanes, n)
            _exponentiate(powers, norm)
            for key in range(len(dim)):
                for n in range(LANES):
                    totals[key, n] += powers[key, n] * norm[n]
        _drain(totals, out, start)


def slide(queries: Tensor, windows: Tensor) -> Tensor:
    out = torch.empty_like(queries)
    _call(_slide, len(queries), queries * _LOG2_E, windows, out)
    return out


@_kernel
def _slide_back(
    dim: Any, queries: ndarray, windows: ndarray, grad: ndarray, d_q: ndarray, d_w: ndarray
) -> None:
    lanes, d_lanes = local((dim, dim, LANES)), local((dim, dim, LANES))
    query, wanted, d_query = local((dim,)), local((dim,)), local((dim,))
    powers, norm, means = local((dim, LANES)), local((LANES,)), local((LANES,))
    for start in range(0, windows.shape[2], LANES):
        for key in range(len(dim)):
            _fill(lanes[key], windows[key], start)
            _clear(d_lanes[key])
        for i in range(queries.shape[1]):
            _column(query, queries, i)
            _column(wanted, grad, i)
            _clear(d_query)
            for key in range(len(dim)):
                for n in range(LANES):
                    powers[key, n] = _dot(query, lanes[key], n)
            _exponentiate(powers, norm)
            for n in range(LANES):
                means[n] = _dot(wanted, powers, n) * norm[n]
            for key in range(len(dim)):
                for n in range(LANES):
                    d_score = powers[key, n] * norm[n] * (wanted[key] - means[n])
                    for t in range(len(dim)):
                        d_query[t] = add(d_query[t], d_score * lanes[key, t, n])
                        d_lanes[key, t, n] += d_score * query[t]
            for t in range(len(dim)):
                d_q[t, i] += d_query[t]
        for key in range(len(dim)):
            _drain(d_lanes[key], d_w[key], start)


def slide_back(queries: Tensor, windows: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    d_queries, d_windows = torch.zeros_like(queries), torch.empty_like(windows)
    _call(_slide_back, len(queries), queries * _LOG2_E, windows, grad, d_queries, d_windows)
    return d_queries, d_windows / _LOG2_E


@_kernel
def _reach(
    width: Any,
    starts: ndarray,
    columns: ndarray,
    values: ndarray,
    left: ndarray,
    right: ndarray,
    out: ndarray,
) -> None:
    vector, ends = local((width,)), local((2, LANES))
    count = right.shape[1]
    base = np.zeros(count, float32)
    for i in range(len(left)):
        for t in range(len(width)):
            vector[t] = left[i, t]
        for at in range(starts[i], starts[i + 1]):
            base[columns[at]] = values[at]
        for n in range(LANES):
            ends[0, n], ends[1, n] = np.inf, -np.inf
        for start in range(0, count, LANES):
            for n in range(min(LANES, count - start)):
                j = np.uint64(start + n)  # a signed index might count from the end
                cell = base[j] + _dot(vector, right, j)
                ends[0, n], ends[1, n] = min(ends[0, n], cell), max(ends[1, n], cell)
        low, high = ends[0, 0], ends[1, 0]
        for n in range(LANES):
            low, high = min(low, ends[0, n]), max(high, ends[1, n])
        out[0, i], out[1, i] = -low, high
        for at in range(starts[i], starts[i + 1]):
            base[columns[at]] = 0


def reach(starts: Tensor, columns: Tensor, values: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The negated lowest, and the highest, of each row of a CSR matrix + left · right."""
    out = left.new_empty(2, len(left))
    _call(_reach, len(right), starts, columns, values, left, right, out)
    return out


@_kernel
def _cells(
    width: Any, left: ndarray, right: ndarray, users: ndarray, items: ndarray, out: ndarray
) -> None:
    for n in range(len(out)):
        total = float32(0)
        for t in range(len(width)):
            total = add(total, left[users[n], t] * right[items[n], t])
        out[n] = total


def cells(left: Tensor, right: Tensor, users: Tensor, items: Tensor) -> Tensor:
    out = left.new_empty(len(users))
    _call(_cells, left.shape[1], left, right, users, items, out)
    return out


@_kernel
def _spread(
    width: Any, values: ndarray, rows: ndarray, columns: ndarray, dense: ndarray, out: ndarray
) -> None:
    for n in range(len(values)):
        term = values[n] * load(dense, columns[n], width)
        store(out, rows[n], load(out, rows[n], width) + term)


def spread(values: Tensor, rows: Tensor, columns: Tensor, dense: Tensor, count: int) -> Tensor:
    width = dense.shape[1]
    dense = pad(dense, (0, -width % 8))  # so that a row is whole registers
    out = dense.new_zeros(count, dense.shape[1])
    _call(_spread, dense.shape[1], values, rows, columns, dense, out)
    return out[:, :width]


def cells_back(
    left: Tensor, right: Tensor, users: Tensor, items: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    return spread(grad, users, items, right, len(left)), spread(
        grad, items, users, left, len(right)
    )
