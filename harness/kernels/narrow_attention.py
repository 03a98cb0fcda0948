"""Self-attention among thousands of tokens whose heads are a few numbers wide, on a CPU.

A tile of 16 queries, or of 16 keys for the gradient, stays in registers while the other side's
tokens pass by one at a time. No score outlives the first-level cache. Powers are in base 2.
"""

from typing import Any

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor
from torch.nn.functional import pad

from harness.kernels.jit import inline, jit
from harness.kernels.simd import at_least, at_most, constant, exp2, fma, load, local, splat, store

_TILE = 16
_RUN = 64  # tokens whose scores, or whose sums by lane, are kept at once
_LOG2_E = float(np.log2(np.e))
_kernel = jit(fastmath={"contract"})


@inline
def _dot(width: Any, token: ndarray, tile: ndarray, first: int) -> Any:
    """Both kernels must round it alike: scores reach 10⁹, where one bit overflows a power."""
    total = token[first] * load(tile, first, _TILE)
    for t in range(first + 1, first + len(width)):
        total = fma(token[t], load(tile, t, _TILE), total)
    return total


@inline
def _add(tile: ndarray, row: int, factor: Any, vector: Any) -> None:
    store(tile, row, fma(factor, vector, load(tile, row, _TILE)))


@_kernel
def _attend(width: Any, tiles: ndarray, tokens: ndarray, out: ndarray) -> None:
    """Tiles of queries; each token's key and value; for each tile, its output, top and sum."""
    size, zero = len(width), splat(float32(0), _TILE)
    queries, totals, scores = local((width, _TILE)), local((width, _TILE)), local((_RUN, _TILE))
    for tile in range(len(tiles)):
        for t in range(size):
            store(queries, t, load(tiles[tile], t, _TILE))
            store(totals, t, zero)
        top, norm = splat(float32(-np.inf), _TILE), zero
        for start in range(0, len(tokens), _RUN):
            run, earlier = tokens[start : start + _RUN], top
            for j in range(len(run)):
                score = _dot(width, run[j], queries, 0)
                store(scores, j, score)
                top = at_least(top, score)
            shrink = exp2(earlier - top)
            norm = norm * shrink
            for t in range(size):
                store(totals, t, load(totals, t, _TILE) * shrink)
            for j in range(len(run)):
                weight = exp2(load(scores, j, _TILE) - top)
                norm = norm + weight
                for t in range(size):
                    _add(totals, t, run[j, size + t], weight)
        for t in range(size):
            store(out[tile], t, load(totals, t, _TILE) / norm)
        store(out[tile], size, top)
        store(out[tile], size + 1, norm)


@_kernel
def _attend_back(
    width: Any, both: Any, tiles: ndarray, tokens: ndarray, d_tiles: ndarray, d_queries: ndarray
) -> None:
    """Tiles of keys and values; each token's query, output's gradient, top and mean gradient."""
    size, weights = len(width), local((_RUN, _TILE))
    own, d_own, sums = local((both, _TILE)), local((both, _TILE)), local((_RUN, width, _TILE))
    for start in range(0, len(tokens), _RUN):
        run = tokens[start : start + _RUN]
        for row in range(_RUN * size):
            store(sums, row, splat(float32(0), _TILE))
        for tile in range(len(tiles)):
            for t in range(2 * size):
                store(own, t, load(tiles[tile], t, _TILE))
                store(d_own, t, load(d_tiles[tile], t, _TILE))
            for i in range(len(run)):  # a loop of its own, whose turns can then overlap
                score = _dot(width, run[i], own, 0) - run[i, 2 * size]
                store(weights, i, exp2(at_most(score, float32(0))))  # an empty lane may be above
            for i in range(len(run)):
                token, weight = run[i], load(weights, i, _TILE)
                d_score = weight * (_dot(width, token, own, size) - token[2 * size + 1])
                for t in range(size):
                    _add(sums, i * size + t, d_score, load(own, t, _TILE))
                    _add(d_own, t, token[t], d_score)
                    _add(d_own, size + t, token[size + t], weight)
            for t in range(2 * size):
                store(d_tiles[tile], t, load(d_own, t, _TILE))
        for i in range(len(run)):
            for t in range(size):
                d_queries[t, start + i] = sums[i, t].sum()


def _tiled(x: Tensor) -> Tensor:
    """(heads, rows, tokens) → (heads, tiles, rows, 16), with zeros past the end."""
    return pad(x, (0, -x.shape[2] % _TILE)).unflatten(2, (-1, _TILE)).transpose(1, 2).contiguous()


def _untiled(tiles: Tensor, tokens: int) -> Tensor:
    return tiles.transpose(1, 2).flatten(2)[..., :tokens]


def _by_token(*parts: Tensor) -> Tensor:
    return torch.cat([part.mT for part in parts], 2).contiguous()


def _by_head(kernel: Any, sizes: list[int], *tensors: Tensor) -> None:
    for head in zip(*(x.numpy(force=True) for x in tensors), strict=True):
        kernel(*map(constant, sizes), *head)


def _scaled(queries: Tensor) -> Tensor:
    return queries * (_LOG2_E / queries.shape[1] ** 0.5)


def attend(qkv: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and each query's highest score and its sum of powers."""
    (q, k, v), (heads, width, tokens) = qkv, qkv.shape[1:]
    tiles = _tiled(_scaled(q))
    out = qkv.new_empty(heads, tiles.shape[1], width + 2, _TILE)
    _by_head(_attend, [width], tiles, _by_token(k, v), out)
    out = _untiled(out, tokens)
    return out[:, :width].contiguous(), out[:, width:]


def attend_back(qkv: Tensor, grad: Tensor, means: Tensor, norms: Tensor) -> Tensor:
    (q, k, v), (width, count), (tops, sums) = qkv, qkv.shape[2:], norms.split(1, 1)
    tiles = _tiled(torch.cat([k, v], 1))
    tokens = _by_token(_scaled(q), grad / sums, tops, means[:, None] / sums)
    d_tiles, d_q = torch.zeros_like(tiles), torch.empty_like(q)
    _by_head(_attend_back, [width, 2 * width], tiles, tokens, d_tiles, d_q)
    d_k, d_v = _untiled(d_tiles, count).chunk(2, 1)
    return torch.stack([d_q / width**0.5, d_k / _LOG2_E, d_v])
