"""The kernels of `aimf_fused` for a CPU, in numba. All tensors are contiguous."""

from typing import Any

import numba
import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor

_KEYS_AT_ONCE = 512  # with their values and gradients, they stay in the first-level cache

# Sums may be reordered, so that they become vector code. NaN still passes through.
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


def attend(qkv: Tensor) -> tuple[Tensor, Tensor]:
    q, k, v = qkv.numpy(force=True)
    heads = [_forward(*head) for head in zip(q * qkv.shape[2] ** -0.5, k, v, strict=True)]
    out, log_sums = (torch.from_numpy(np.stack(part)) for part in zip(*heads, strict=True))
    return out, log_sums


def attend_back(qkv: Tensor, grad: Tensor, means: Tensor, log_sums: Tensor) -> Tensor:
    (q, k, v), *rest = (x.numpy(force=True) for x in (qkv, grad, means, log_sums))
    scale = qkv.shape[2] ** -0.5
    d_qkv = np.stack([_backward(*head) for head in zip(q * scale, k, v, *rest, strict=True)], 1)
    d_qkv[0] *= scale
    return torch.from_numpy(d_qkv)


@numba.njit(inline="always")
def _exp(x: float) -> Any:
    """eˣ for x up to about 0, to a relative 10⁻⁶. The library's would keep a loop scalar."""
    y = (float32(-80) if x < -80 else x) * float32(1.4426950408889634)
    whole = np.floor(y + float32(0.5))
    r = (y - whole) * float32(0.6931471805599453)
    series = float32(1 / 120) + r * float32(1 / 720)
    series = float32(1 / 6) + r * (float32(1 / 24) + r * series)
    series = float32(1) + r * (float32(1) + r * (float32(0.5) + r * series))
    return series * np.int32((np.int32(whole) + 127) << 23).view(float32)


@numba.njit(inline="always")
def _products(left: ndarray, i: int, right: ndarray, out: ndarray) -> None:
    """out = left[:, i] · right."""
    first = left[0, i]
    for j in range(len(out)):
        out[j] = first * right[0, j]
    for t in range(1, len(right)):
        factor = left[t, i]
        for j in range(len(out)):
            out[j] += factor * right[t, j]


@_kernel
def _forward(q: ndarray, k: ndarray, v: ndarray) -> tuple[ndarray, ndarray]:
    """The output, and the log of each query's sum of exponentials."""
    width, tokens = q.shape
    out, sums = np.zeros_like(q), np.zeros(tokens, float32)
    tops = np.full(tokens, -np.inf, float32)
    for start in range(0, tokens, _KEYS_AT_ONCE):
        keys, values = (
            k[:, start:][:, :_KEYS_AT_ONCE].copy(),
            v[:, start:][:, :_KEYS_AT_ONCE].copy(),
        )
        weights = np.empty(keys.shape[1], float32)
        bits = weights.view(np.int32)
        for i in range(tokens):
            _products(q, i, keys, weights)
            # The highest score, found among integers that sort as the floats do: that vectorises.
            highest = np.int32(-(2**31))
            for j in range(len(bits)):
                highest = max(highest, np.int32(bits[j] ^ (bits[j] >> 31 & 0x7FFFFFFF)))
            top = max(tops[i], np.int32(highest ^ (highest >> 31 & 0x7FFFFFFF)).view(float32))
            total, shrink = float32(0), _exp(tops[i] - top)
            for j in range(len(weights)):
                weights[j] = _exp(weights[j] - top)
                total += weights[j]
            sums[i], tops[i] = sums[i] * shrink + total, top
            for t in range(width):
                total = float32(0)
                for j in range(len(weights)):
                    total += weights[j] * values[t, j]
                out[t, i] = out[t, i] * shrink + total
    return out / sums, tops + np.log(sums)


@_kernel
def _backward(
    q: ndarray, k: ndarray, v: ndarray, grad: ndarray, means: ndarray, log_sums: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    width, tokens = q.shape
    d_q, d_k, d_v = np.zeros_like(q), np.empty_like(k), np.empty_like(v)
    for start in range(0, tokens, _KEYS_AT_ONCE):
        keys, values = (
            k[:, start:][:, :_KEYS_AT_ONCE].copy(),
            v[:, start:][:, :_KEYS_AT_ONCE].copy(),
        )
        count = keys.shape[1]
        d_keys, d_values = np.zeros_like(keys), np.zeros_like(values)
        weights, d_scores = np.empty(count, float32), np.empty(count, float32)
        for i in range(tokens):
            _products(q, i, keys, weights)
            _products(grad, i, values, d_scores)
            log_sum, mean = log_sums[i], means[i]
            for j in range(count):
                weights[j] = _exp(weights[j] - log_sum)
                d_scores[j] = weights[j] * (d_scores[j] - mean)
            for t in range(width):
                total, query, wanted = float32(0), q[t, i], grad[t, i]
                for j in range(count):
                    total += d_scores[j] * keys[t, j]
                    d_keys[t, j] += d_scores[j] * query
                    d_values[t, j] += weights[j] * wanted
                d_q[t, i] += total
        d_k[:, start : start + count], d_v[:, start : start + count] = d_keys, d_values
    return d_q, d_k, d_v
