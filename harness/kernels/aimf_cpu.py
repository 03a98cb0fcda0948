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

from harness.kernels.jit import inline, jit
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
    """Every kernel must round it alike: scores reach 10⁹, where one bit overflows a power."""
    total = float32(0)
    for t in range(len(vector)):
        total = fma(vector[t], lanes[t, n], total)
    return total


@_kernel
def _attend(width: Any, qkv: ndarray, out: ndarray, norms: ndarray) -> None:
    tokens, scale = qkv.shape[3], float32(_LOG2_E / np.sqrt(len(width)))
    queries, totals, norm = local((width, LANES)), local((width, LANES)), local((2, LANES))
    key, value = local((width,)), local((width,))
    for head in range(len(out)):
        q, k, v = qkv[0, head], qkv[1, head], qkv[2, head]
        for start in range(0, tokens, LANES):
            _fill(queries, q, start)
            _clear(totals)
            for n in range(LANES):
                norm[0, n], norm[1, n] = -np.inf, 0
            for j in range(tokens):
                _column(key, k, j)
                for n in range(LANES):
                    norm[0, n] = max(norm[0, n], _dot(key, queries, n))
            for j in range(tokens):
                _column(key, k, j)
                _column(value, v, j)
                for n in range(LANES):
                    weight = exp2((_dot(key, queries, n) - norm[0, n]) * scale)
                    norm[1, n] += weight
                    for t in range(len(width)):
                        totals[t, n] += weight * value[t]
            _drain(totals, out[head], start)
            _drain(norm, norms[head], start)


def attend(qkv: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and each query's highest product and its sum of powers."""
    _, heads, width, tokens = qkv.shape
    out, norms = torch.empty_like(qkv[0]), qkv.new_empty(heads, 2, tokens)
    _call(_attend, width, qkv, out, norms)
    return out / norms[:, 1:], norms


@_kernel
def _attend_back(
    width: Any, qkv: ndarray, grad: ndarray, means: ndarray, norms: ndarray, d_qkv: ndarray
) -> None:
    tokens, scale = qkv.shape[3], float32(_LOG2_E / np.sqrt(len(width)))
    keys, values = local((width, LANES)), local((width, LANES))
    d_keys, d_values = local((width, LANES)), local((width, LANES))
    query, wanted, d_query = local((width,)), local((width,)), local((width,))
    for head in range(len(grad)):
        q, g = qkv[0, head], grad[head]
        for start in range(0, tokens, LANES):
            _fill(keys, qkv[1, head], start)
            _fill(values, qkv[2, head], start)
            _clear(d_keys)
            _clear(d_values)
            for i in range(tokens):
                _column(query, q, i)
                _column(wanted, g, i)
                _clear(d_query)
                top, mean = norms[head, 0, i], means[head, i]
                for n in range(LANES):
                    # Only an empty lane can score above the top.
                    weight = exp2(min(_dot(query, keys, n) - top, float32(0)) * scale)
                    d_score = weight * (_dot(wanted, values, n) - mean)
                    for t in range(len(width)):
                        d_query[t] = add(d_query[t], d_score * keys[t, n])
                        d_keys[t, n] += d_score * query[t]
                        d_values[t, n] += weight * wanted[t]
                for t in range(len(width)):
                    d_qkv[0, head, t, i] += d_query[t]
            _drain(d_keys, d_qkv[1, head], start)
            _drain(d_values, d_qkv[2, head], start)


def attend_back(qkv: Tensor, grad: Tensor, means: Tensor, norms: Tensor) -> Tensor:
    width, d_qkv = qkv.shape[2], torch.zeros_like(qkv)
    _call(_attend_back, width, qkv, grad / norms[:, 1:], means / norms[:, 1], norms, d_qkv)
    d_qkv[:2] *= width**-0.5
    return d_qkv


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
def _reach(width: Any, base: ndarray, left: ndarray, right: ndarray, out: ndarray) -> None:
    vector, ends = local((width,)), local((2, LANES))
    for i in range(len(base)):
        _column(vector, left, i)
        for n in range(LANES):
            ends[0, n], ends[1, n] = np.inf, -np.inf
        for start in range(0, base.shape[1], LANES):
            for n in range(min(LANES, base.shape[1] - start)):
                j = np.uint64(start + n)  # a signed index might count from the end
                cell = base[i, j] + _dot(vector, right, j)
                ends[0, n], ends[1, n] = min(ends[0, n], cell), max(ends[1, n], cell)
        low, high = ends[0, 0], ends[1, 0]
        for n in range(LANES):
            low, high = min(low, ends[0, n]), max(high, ends[1, n])
        out[0, i], out[1, i] = -low, high


def reach(base: Tensor, left: Tensor, right: Tensor) -> Tensor:
    out = base.new_empty(2, len(base))
    _call(_reach, len(left), base, left, right, out)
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
    out = dense.new_zeros(count, dense.shape[1])
    _call(_spread, dense.shape[1], values, rows, columns, dense, out)
    return out


def cells_back(
    left: Tensor, right: Tensor, users: Tensor, items: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    return spread(grad, users, items, right, len(left)), spread(
        grad, items, users, left, len(right)
    )
