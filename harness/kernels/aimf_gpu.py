"""The kernels of `aimf_fused` for a GPU, in Triton. All tensors are contiguous.

A program owns a few rows of an M×M or M×N matrix, and walks along them a tile at a time. The narrow
axis is unrolled into tuples of tiles, so that it needs no padding and stays in registers.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.kernels.fallback import AIMF_KERNELS, compiling

_TILE = tl.constexpr(128)  # a column for each thread of four warps


@compiling(AIMF_KERNELS)
def _launch(kernel: Any, rows: int, held: int, *arguments: Any, heads: int = 1) -> None:
    """A thread holds `held` numbers for each row that it owns, and has room for about 100."""
    at_once = 4 if held <= 25 else 2 if held <= 50 else 1
    kernel[triton.cdiv(rows, at_once), heads](*arguments, at_once)


@triton.jit
def _own(count: tl.tensor, ROWS: tl.constexpr) -> Any:
    """The program's rows, (ROWS, 1). Those past the end repeat the last, and its results."""
    return tl.minimum(tl.program_id(0) * ROWS + tl.arange(0, ROWS), count - 1)[:, None]


@triton.jit
def _load(array: tl.tensor, at: tl.tensor, count: tl.tensor, WIDTH: tl.constexpr) -> Any:
    """array[:, at] of a (WIDTH, count) array, with zeros past the end."""
    parts: tl.tuple = ()
    for t in tl.static_range(WIDTH):
        parts += (tl.load(array + t * count + at, at < count, 0.0),)
    return parts


@triton.jit
def _zeros(ROWS: tl.constexpr, WIDTH: tl.constexpr) -> Any:
    parts: tl.tuple = ()
    for _ in tl.static_range(WIDTH):
        parts += (tl.zeros((ROWS, _TILE), tl.float32),)
    return parts


@triton.jit
def _dot(left: tl.tuple, right: tl.tuple, WIDTH: tl.constexpr, FROM: tl.constexpr) -> Any:
    """left · right[FROM : FROM + WIDTH].

    Every kernel must round it alike: scores reach 10⁹, where one bit overflows an exponential.
    """
    total = tl.fma(left[0], right[FROM], 0.0)
    for t in tl.static_range(1, WIDTH):
        total = tl.fma(left[t], right[FROM + t], total)
    return total


@triton.jit
def _add(
    totals: tl.tuple, factor: tl.tensor, parts: tl.tuple, WIDTH: tl.constexpr, FROM: tl.constexpr
) -> Any:
    """totals + factor × parts[FROM : FROM + WIDTH]."""
    sums: tl.tuple = ()
    for t in tl.static_range(WIDTH):
        sums += (totals[t] + factor * parts[FROM + t],)
    return sums


@triton.jit
def _store(
    array: tl.tensor,
    at: tl.tensor,
    count: tl.tensor,
    totals: tl.tuple,
    scale: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """array[:, at] = the sums along the tiles, times `scale`."""
    for t in tl.static_range(WIDTH):
        tl.store(array + t * count + at, tl.sum(totals[t], 1, keep_dims=True) * scale)


@triton.jit
def _attend(
    qkv: tl.tensor,
    out: tl.tensor,
    norms: tl.tensor,
    n: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    head, part, own = tl.program_id(1), tl.num_programs(1) * D * n, _own(n, ROWS)
    qkv += head * D * n
    query = _load(qkv, own, n, D)
    tops = tl.full((ROWS, _TILE), float("-inf"), tl.float32)
    for start in range(0, n, _TILE):
        at = tl.minimum(start + tl.arange(0, _TILE), n - 1)[None, :]
        tops = tl.maximum(tops, _dot(query, _load(qkv + part, at, n, D), D, 0))
    top = tl.max(tops, 1, keep_dims=True)
    sums, totals = tl.zeros((ROWS, _TILE), tl.float32), _zeros(ROWS, D)
    for start in range(0, n, _TILE):
        at = start + tl.arange(0, _TILE)[None, :]
        scores = _dot(query, _load(qkv + part, at, n, D), D, 0)
        weights = tl.where(at < n, tl.exp((scores - top) * scale), 0.0)
        sums += weights
        totals = _add(totals, weights, _load(qkv + 2 * part, at, n, D), D, 0)
    total = tl.sum(sums, 1, keep_dims=True)
    _store(out + head * D * n, own, n, totals, 1 / total, D)
    tl.store(norms + head * 2 * n + own, top)
    tl.store(norms + head * 2 * n + n + own, 1 / total)


def attend(qkv: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and each query's highest product and the inverse of its sum of exponentials."""
    _, heads, width, n = qkv.shape
    out, norms = torch.empty_like(qkv[0]), qkv.new_empty(heads, 2, n)
    _launch(_attend, n, 2 * width, qkv, out, norms, n, width**-0.5, width, heads=heads)
    return out, norms


@triton.jit
def _attend_back(
    qkv: tl.tensor,
    grad: tl.tensor,
    means: tl.tensor,
    norms: tl.tensor,
    d_qkv: tl.tensor,
    n: tl.tensor,
    scale: tl.tensor,
    OWNS_KEYS: tl.constexpr,
    D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """The gradient of the queries, or of the keys and values: the two swap axes."""
    head, part, own = tl.program_id(1), tl.num_programs(1) * D * n, _own(n, ROWS)
    qkv, grad, d_qkv = qkv + head * D * n, grad + head * D * n, d_qkv + head * D * n
    means, norms = means + head * n, norms + head * 2 * n
    if OWNS_KEYS:
        first, second = _load(qkv + part, own, n, D), _load(qkv + 2 * part, own, n, D)
    else:
        first, second = _load(qkv, own, n, D), _load(grad, own, n, D)
        own_norm, own_mean = _load(norms, own, n, 2), _load(means, own, n, 1)
    d_first, d_second = _zeros(ROWS, D), _zeros(ROWS, D)
    for start in range(0, n, _TILE):
        at = start + tl.arange(0, _TILE)[None, :]
        if OWNS_KEYS:
            met, met_second = _load(qkv, at, n, D), _load(grad, at, n, D)
            norm, mean = _load(norms, at, n, 2), _load(means, at, n, 1)
        else:
            met, met_second = _load(qkv + part, at, n, D), _load(qkv + 2 * part, at, n, D)
            norm, mean = own_norm, own_mean
        weights = tl.where(at < n, tl.exp((_dot(first, met, D, 0) - norm[0]) * scale), 0.0)
        weights *= norm[1]
        d_first = _add(d_first, weights * (_dot(second, met_second, D, 0) - mean[0]), met, D, 0)
        if OWNS_KEYS:
            d_second = _add(d_second, weights, met_second, D, 0)
    _store(d_qkv + OWNS_KEYS * part, own, n, d_first, scale, D)
    if OWNS_KEYS:
        _store(d_qkv + 2 * part, own, n, d_second, 1.0, D)


def attend_back(qkv: Tensor, grad: Tensor, means: Tensor, norms: Tensor) -> Tensor:
    (_, heads, width, n), d_qkv = qkv.shape, torch.empty_like(qkv)
    for owns_keys in (0, 1):
        arguments = qkv, grad, means, norms, d_qkv, n, width**-0.5, owns_keys, width
        _launch(_attend_back, n, 4 * width, *arguments, heads=heads)
    return d_qkv


@triton.jit
def _shares(query: tl.tuple, window: tl.tuple, D: tl.constexpr) -> Any:
    """The softmax over the D keys of query · window."""
    scores: tl.tuple = ()
    for key in tl.static_range(D):
        scores += (_dot(query, window, D, key * D),)
    top = scores[0]
    for key in tl.static_range(1, D):
        top = tl.maximum(top, scores[key])
    powers: tl.tuple = ()
    total = tl.zeros_like(top)
    for key in tl.static_range(D):
        powers += (tl.exp(scores[key] - top),)
        total += powers[key]
    shares: tl.tuple = ()
    inverse = 1 / total
    for key in tl.static_range(D):
        shares += (powers[key] * inverse,)
    return shares


@triton.jit
def _slide(
    queries: tl.tensor,
    windows: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    own = _own(m, ROWS)
    query, totals = _load(queries, own, m, D), _zeros(ROWS, D)
    for start in range(0, n, _TILE):
        at = start + tl.arange(0, _TILE)[None, :]
        shares = _shares(query, _load(windows, at, n, D * D), D)
        totals = _add(totals, (at < n).to(tl.float32), shares, D, 0)
    _store(out, own, m, totals, 1.0, D)


def slide(queries: Tensor, windows: Tensor) -> Tensor:
    (dim, m), out = queries.shape, torch.empty_like(queries)
    _launch(_slide, m, 4 * dim, queries, windows, out, m, windows.shape[2], dim)
    return out


@triton.jit
def _slide_back_to_queries(
    queries: tl.tensor,
    windows: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    own = _own(m, ROWS)
    query, wanted, totals = _load(queries, own, m, D), _load(grad, own, m, D), _zeros(ROWS, D)
    for start in range(0, n, _TILE):
        window = _load(windows, start + tl.arange(0, _TILE)[None, :], n, D * D)
        shares = _shares(query, window, D)
        mean = _dot(shares, wanted, D, 0)
        for key in tl.static_range(D):
            totals = _add(totals, shares[key] * (wanted[key] - mean), window, D, key * D)
    _store(out, own, m, totals, 1.0, D)


@triton.jit
def _slide_back_to_windows(
    queries: tl.tensor,
    windows: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    own = _own(n, ROWS)
    window, totals = _load(windows, own, n, D * D), _zeros(ROWS, D * D)
    for start in range(0, m, _TILE):
        at = start + tl.arange(0, _TILE)[None, :]
        query, wanted = _load(queries, at, m, D), _load(grad, at, m, D)
        shares = _shares(query, window, D)
        mean = _dot(shares, wanted, D, 0)
        sums: tl.tuple = ()
        for key in tl.static_range(D):
            d_score = shares[key] * (wanted[key] - mean)
            for t in tl.static_range(D):
                sums += (totals[key * D + t] + d_score * query[t],)
        totals = sums
    _store(out, own, n, totals, 1.0, D * D)


def slide_back(queries: Tensor, windows: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    (dim, m), n = queries.shape, windows.shape[2]
    d_queries, d_windows = torch.empty_like(queries), torch.empty_like(windows)
    _launch(_slide_back_to_queries, m, 5 * dim, queries, windows, grad, d_queries, m, n, dim)
    _launch(_slide_back_to_windows, n, 2 * dim**2, queries, windows, grad, d_windows, m, n, dim)
    return d_queries, d_windows


@triton.jit
def _reach(
    base: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    own = _own(m, ROWS)
    vector, rows = _load(left, own, m, D), base + own.to(tl.int64) * n
    lows = tl.full((ROWS, _TILE), float("inf"), tl.float32)
    highs = -lows
    for start in range(0, n, _TILE):
        at = start + tl.arange(0, _TILE)[None, :]
        cells = tl.load(rows + at, at < n, 0.0) + _dot(vector, _load(right, at, n, D), D, 0)
        lows = tl.where(at < n, tl.minimum(lows, cells), lows)
        highs = tl.where(at < n, tl.maximum(highs, cells), highs)
    tl.store(out + own, -tl.min(lows, 1, keep_dims=True))
    tl.store(out + m + own, tl.max(highs, 1, keep_dims=True))


def reach(base: Tensor, left: Tensor, right: Tensor) -> Tensor:
    (m, n), width = base.shape, len(left)
    out = base.new_empty(2, m)
    _launch(_reach, m, width, base, left, right, out, m, n, width)
    return out


@triton.jit
def _cells(
    left: tl.tensor,
    right: tl.tensor,
    users: tl.tensor,
    items: tl.tensor,
    values: tl.tensor,
    d_left: tl.tensor,
    d_right: tl.tensor,
    count: tl.tensor,
    D: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    """Writes the cells to `values` or, given `d_left` and `d_right`, takes their gradient back."""
    at = tl.program_id(0) * _TILE + tl.arange(0, _TILE)[:, None]
    along = tl.arange(0, PADDED)[None, :]
    inside = (at < count) & (along < D)
    of_user = tl.load(users + at, at < count, 0) * D + along
    of_item = tl.load(items + at, at < count, 0) * D + along
    p, q = tl.load(left + of_user, inside, 0.0), tl.load(right + of_item, inside, 0.0)
    if d_left is None:
        tl.store(values + at, tl.sum(p * q, 1, keep_dims=True), at < count)
    else:
        grad = tl.load(values + at, at < count, 0.0)
        inside &= grad != 0  # padding is one cell many times, and its additions would queue
        tl.atomic_add(d_left + of_user, grad * q, inside, sem="relaxed")
        tl.atomic_add(d_right + of_item, grad * p, inside, sem="relaxed")


@compiling(AIMF_KERNELS)
def _launch_cells(*arguments: Any) -> None:
    count, width = len(arguments[2]), arguments[0].shape[1]
    _cells[(triton.cdiv(count, _TILE.value),)](
        *arguments, count, width, triton.next_power_of_2(width)
    )


def cells(left: Tensor, right: Tensor, users: Tensor, items: Tensor) -> Tensor:
    out = left.new_empty(len(users))
    _launch_cells(left, right, users, items, out, None, None)
    return out


def cells_back(
    left: Tensor, right: Tensor, users: Tensor, items: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    grads = torch.zeros_like(left), torch.zeros_like(right)
    _launch_cells(left, right, users, items, grad, *grads)
    return grads
