"""Causal self-attention on a CPU, over sequences that lie end to end without padding.

It takes 32 queries at a time, against the keys up to the last of them. Their weights are held as
(keys, 32), so that each query's softmax runs down one lane of a vector, and the gradient computes
them again. A head's rows are copied into zeros whose width is a multiple of 32, so one compiled
form serves every width.
"""

import numpy as np
from numpy import float32

from harness.kernels.dropout import drop
from harness.kernels.jit import jit
from harness.kernels.simd import exp2, load, store
from harness.kernels.small_matmul import AVX512, host_registers

_BLOCK = 32
_TILE = 32 if host_registers() == AVX512 else 16  # four rows of it take half of the registers
_LOG2_E = 1.4426950408889634
_kernel = jit(fastmath={"contract"})


@_kernel
def _add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out += a @ b, in tiles that stay in registers. Only `a` may be strided."""
    across = b.shape[1] // _TILE
    for i in range(0, len(a), 4):
        for j in range(across):
            at = i * across + j
            s0, s1 = load(out, at, _TILE), load(out, at + across, _TILE)
            s2, s3 = load(out, at + 2 * across, _TILE), load(out, at + 3 * across, _TILE)
            for k in range(a.shape[1]):
                row = load(b, k * across + j, _TILE)
                s0, s1 = s0 + a[i, k] * row, s1 + a[i + 1, k] * row
                s2, s3 = s2 + a[i + 2, k] * row, s3 + a[i + 3, k] * row
            store(out, at, s0)
            store(out, at + across, s1)
            store(out, at + 2 * across, s2)
            store(out, at + 3 * across, s3)


@_kernel
def _copy(source: np.ndarray, column: int, target: np.ndarray, to: int, width: int) -> None:
    for i in range(min(len(source), len(target))):
        for j in range(np.uint64(width)):  # unsigned, or the test for negative indices stays in
            target[i, np.uint64(to) + j] = source[i, np.uint64(column) + j]


@_kernel
def _head(rows: np.ndarray, column: int, width: int) -> np.ndarray:
    padded = np.zeros((-(-len(rows) // 4) * 4, -(-width // _BLOCK) * _BLOCK), float32)
    _copy(rows, column, padded, 0, width)
    return padded


@_kernel
def _against(rows: np.ndarray, block: np.ndarray) -> np.ndarray:
    """rows @ block.T, as (rows, 32)."""
    turned = np.zeros((block.shape[1], _BLOCK), float32)
    for i in range(len(block)):
        for j in range(block.shape[1]):
            turned[j, i] = block[i, j]
    out = np.zeros((len(rows), _BLOCK), float32)
    _add_product(out, rows, turned)
    return out


@_kernel
def _weights(keys: np.ndarray, queries: np.ndarray, width: int) -> np.ndarray:
    """The softmax (keys, 32), for queries that belong to the last of `keys`."""
    out, first = _against(keys, queries), len(keys) - len(queries)
    top, total = np.full(_BLOCK, -np.inf, float32), np.zeros(_BLOCK, float32)
    scale = float32(_LOG2_E / np.sqrt(width))
    for j in range(len(out)):
        for i in range(out.shape[1]):
            top[i] = out[j, i] if (j - first <= i) & (out[j, i] > top[i]) else top[i]
    for j in range(len(out)):
        for i in range(out.shape[1]):
            weight = exp2((out[j, i] - top[i]) * scale)
            out[j, i] = weight if j - first <= i else float32(0)
            total[i] += out[j, i]
    for j in range(len(out)):
        store(out, j, load(out, j, _BLOCK) / load(total, 0, _BLOCK))
    return out


@_kernel
def _dropped(weights: np.ndarray, rate: float, key: int) -> np.ndarray:
    if rate == 0:
        return weights
    out = np.empty(weights.shape, float32)
    drop(weights.ravel(), out.ravel(), rate, key)
    return out


@_kernel
def attend(
    projected: np.ndarray, bounds: np.ndarray, heads: int, rate: float, key: int, out: np.ndarray
) -> None:
    """From queries, keys and values side by side (rows, 3 × width) into `out` (rows, width).

    Sequence n has the rows from `bounds[n]` to `bounds[n + 1]`. `rate` and `key` are dropout's.
    """
    whole = out.shape[1]
    width = whole // heads
    for n in range(len(bounds) - 1):
        rows = projected[bounds[n] : bounds[n + 1]]
        for column in range(0, whole, width):
            q, k = _head(rows, column, width), _head(rows, whole + column, width)
            v, mixed = _head(rows, 2 * whole + column, width), np.zeros(q.shape, float32)
            for first in range(0, len(q), _BLOCK):
                end, key = first + _BLOCK, key + (1 << 32)
                weights = _dropped(_weights(k[:end], q[first:end], width), rate, key)
                _add_product(mixed[first:end], weights.T[: len(q) - first], v)
            _copy(mixed, 0, out[bounds[n] : bounds[n + 1]], column, width)


@_kernel
def attend_backward(
    projected: np.ndarray,
    bounds: np.ndarray,
    heads: int,
    rate: float,
    key: int,
    gradient: np.ndarray,
    out: np.ndarray,
) -> None:
    """From the gradient of `attend`'s result into `out`, which is that of `projected`."""
    whole = gradient.shape[1]
    width = whole // heads
    for n in range(len(bounds) - 1):
        own = slice(bounds[n], bounds[n + 1])
        rows = projected[own]
        for column in range(0, whole, width):
            q, k = _head(rows, column, width), _head(rows, whole + column, width)
            v, g = _head(rows, 2 * whole + column, width), _head(gradient[own], column, width)
            of = np.zeros((3, *q.shape), float32)
            for first in range(0, len(q), _BLOCK):
                end, key = first + _BLOCK, key + (1 << 32)
                weights, count = _weights(k[:end], q[first:end], width), len(q) - first
                errors = _dropped(_against(v[:end], g[first:end]), rate, key)
                _through_softmax(weights, errors, float32(1 / np.sqrt(width)))
                _add_product(of[0, first:end], errors.T[:count], k)
                _add_product(of[1], errors[:, :count], q[first:end])
                _add_product(of[2], _dropped(weights, rate, key)[:, :count], g[first:end])
            for part in range(3):
                _copy(of[part], 0, out[own], part * whole + column, width)


@_kernel
def _through_softmax(weights: np.ndarray, errors: np.ndarray, scale: float) -> None:
    """Turns the gradient of the weights into that of the queries' products with the keys."""
    mean = load(weights, 0, _BLOCK) * load(errors, 0, _BLOCK)
    for j in range(1, len(weights)):
        mean = mean + load(weights, j, _BLOCK) * load(errors, j, _BLOCK)
    for j in range(len(weights)):
        store(errors, j, scale * load(weights, j, _BLOCK) * (load(errors, j, _BLOCK) - mean))
