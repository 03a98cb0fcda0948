"""The Triton functions that the written kernels call.

A tile is (rows, PAD), and its first WIDTH columns count. Pointers are at one lane's data already.
`state` is (rows, 3, WIDTH), as in `Stack`. `update_rows` and `update_dense` follow `adam.py`.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from harness.engine import adam

BETA1, BETA2, HORIZON = constexpr(adam.BETA1), constexpr(adam.BETA2), constexpr(adam.HORIZON)
RATE, EPS, CARRY = constexpr(adam.RATE), constexpr(adam.EPS), constexpr(adam.CARRY)
RHO_POWER = constexpr(adam.RHO_POWER)
BETA1_POWER, BETA2_POWER = constexpr(adam.BETA1_POWER), constexpr(adam.BETA2_POWER)
COLUMNS = constexpr(adam.make_schedule(adam.EPSILON).shape[1])


@triton.jit
def trimmed(x: tensor, ROWS: constexpr, WIDTH: constexpr, PAD: constexpr) -> tensor:
    return tl.where(tl.arange(0, PAD)[None, :] < WIDTH, x, tl.zeros((ROWS, PAD), x.dtype))


@triton.jit
def row_sums(x: tensor, WIDTH: constexpr, PAD: constexpr) -> tensor:
    return tl.sum(tl.where(tl.arange(0, PAD)[None, :] < WIDTH, x, 0), 1, keep_dims=True)


@triton.jit
def _leading_bits(x: tensor) -> tensor:
    """float32, rounded to the ten bits of fraction that the matrix units read."""
    return ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)


@triton.jit
def product(left: tensor, right: tensor) -> tensor:
    """Three passes through the matrix units give float32's accuracy. One pass would not."""
    if left.dtype == tl.float32:
        left_high, right_high = _leading_bits(left), _leading_bits(right)
        found = tl.dot(left - left_high, right_high, input_precision="tf32")
        found = tl.dot(left_high, right - right_high, found, input_precision="tf32")
        return tl.dot(left_high, right_high, found, input_precision="tf32")
    else:  # noqa: RET505 (Triton would compile what follows a return)
        return tl.dot(left, right, input_precision="ieee", out_dtype=left.dtype)


@triton.jit
def sum_by_product(x: tensor) -> tensor:
    """The sum of a column, to end a kernel that has products.

    Triton deals all of a kernel's products out to the warps as suits the last. This one is wider
    than it is tall, so the warps divide the columns. Otherwise each might repeat the same 16 rows.
    """
    ones = tl.full((16, x.shape[0]), 1, x.dtype)
    return tl.sum(product(ones, tl.broadcast_to(x, (x.shape[0], 32)))) / (16 * 32)


@triton.jit
def load_vector(first: tensor, WIDTH: constexpr, PAD: constexpr) -> tensor:
    """A row at each of `first`, which is one pointer or a column of them."""
    column = tl.arange(0, PAD)[None, :]
    return tl.load(first + column, column < WIDTH, 0)


@triton.jit
def add_vector(g: tensor, first: tensor, WIDTH: constexpr, PAD: constexpr) -> None:
    column = tl.arange(0, PAD)
    tl.atomic_add(first + column, tl.sum(g, 0), column < WIDTH, sem="relaxed")


@triton.jit
def load_matrix(
    first: tensor,
    DOWN: constexpr,
    HEIGHT: constexpr,
    HEIGHT_PAD: constexpr,
    ACROSS: constexpr,
    WIDTH: constexpr,
    PAD: constexpr,
) -> tensor:
    row, column = tl.arange(0, HEIGHT_PAD)[:, None], tl.arange(0, PAD)[None, :]
    return tl.load(first + row * DOWN + column * ACROSS, (row < HEIGHT) & (column < WIDTH), 0)


@triton.jit
def add_matrix(
    g: tensor,
    first: tensor,
    DOWN: constexpr,
    HEIGHT: constexpr,
    HEIGHT_PAD: constexpr,
    ACROSS: constexpr,
    WIDTH: constexpr,
    PAD: constexpr,
) -> None:
    row, column = tl.arange(0, HEIGHT_PAD)[:, None], tl.arange(0, PAD)[None, :]
    inside = (row < HEIGHT) & (column < WIDTH)
    tl.atomic_add(first + row * DOWN + column * ACROSS, g, inside, sem="relaxed")


@triton.jit
def add_rows(g: tensor, first: tensor, WIDTH: constexpr, PAD: constexpr) -> None:
    column = tl.arange(0, PAD)[None, :]
    tl.atomic_add(first + column, g, column < WIDTH if WIDTH < PAD else None, sem="relaxed")


@triton.jit
def load_pooled(
    first: tensor,
    STRIDE: constexpr,
    slots: tensor,
    shares: tensor,
    COUNT: constexpr,
    WIDTH: constexpr,
    PAD: constexpr,
) -> tensor:
    """A multi-valued field of a column of entities, whose first slots and shares are pointed to."""
    column = tl.arange(0, PAD)[None, :]
    pooled = tl.zeros((slots.shape[0], PAD), first.dtype.element_ty)
    for n in range(COUNT):
        share, row = tl.load(shares + n), tl.load(slots + n).to(tl.int64)
        pooled += share * tl.load(first + row * STRIDE + column, (column < WIDTH) & (share > 0), 0)
    return pooled


@triton.jit
def add_pooled(
    g: tensor,
    first: tensor,
    STRIDE: constexpr,
    slots: tensor,
    shares: tensor,
    COUNT: constexpr,
    WIDTH: constexpr,
    PAD: constexpr,
) -> None:
    column = tl.arange(0, PAD)[None, :]
    for n in range(COUNT):
        share, row = tl.load(shares + n), tl.load(slots + n).to(tl.int64)
        inside = (column < WIDTH) & (share > 0)
        tl.atomic_add(first + row * STRIDE + column, share * g, inside, sem="relaxed")


@triton.jit
def _mix(x: tensor) -> tensor:
    x = (x ^ (x >> 16)) * 0x45D9F3B
    x = (x ^ (x >> 16)) * 0x45D9F3B
    return x ^ (x >> 16)


@triton.jit
def dropout_scale(
    first: tensor, rate: tensor, seed: tensor, now: tensor, CALL: constexpr, PAD: constexpr
) -> tensor:
    """`KeyedDropout`'s factors, in 32-bit integers, for the places from a column `first` on."""
    start = _mix(_mix(_mix(seed.to(tl.uint32)) + CALL) + now.to(tl.uint32))
    places = _mix((first + tl.arange(0, PAD)[None, :]).to(tl.uint32))
    kept = _mix(places ^ start).to(tl.int64) >= (rate * 4294967296.0).to(tl.int64)
    return tl.where(kept, 1 / (1 - rate), 0)


@triton.jit
def _at(schedule: tensor, step: tensor, COLUMN: constexpr) -> tensor:
    return tl.load(schedule + tl.minimum(tl.maximum(step, 0), HORIZON) * COLUMNS + COLUMN)


@triton.jit
def _advance(
    state: tensor,
    totals: tensor,
    inside: tensor,
    then: tensor,
    now: tensor,
    lr: tensor,
    schedule: tensor,
    WIDTH: constexpr,
) -> None:
    """Catch up from step `then` to `now`, take the next step, and clear the gradient."""
    weights, g = tl.load(state, inside, 0), tl.load(totals, inside, 0)
    m, v = tl.load(state + WIDTH, inside, 0), tl.load(state + 2 * WIDTH, inside, 0)
    ahead = _at(schedule, now - then, RHO_POWER) * _at(schedule, now, CARRY)
    weights -= (
        lr * (_at(schedule, then, CARRY) - ahead) * m / (tl.sqrt(v) + _at(schedule, then, EPS))
    )
    m = BETA1 * _at(schedule, now - then, BETA1_POWER) * m + (1 - BETA1) * g
    v = BETA2 * _at(schedule, now - then, BETA2_POWER) * v + (1 - BETA2) * g * g
    weights -= lr * _at(schedule, now + 1, RATE) * m / (tl.sqrt(v) + _at(schedule, now + 1, EPS))
    tl.store(state, weights, inside)
    tl.store(state + WIDTH, m, inside)
    tl.store(state + 2 * WIDTH, v, inside)
    tl.store(totals, tl.zeros_like(g), inside)


@triton.jit
def update_rows(
    state: tensor,
    last: tensor,
    totals: tensor,
    rows: tensor,
    wanted: tensor,
    now: tensor,
    lr: tensor,
    schedule: tensor,
    WIDTH: constexpr,
    PAD: constexpr,
) -> None:
    """Take `rows` through the step after `now`. Of a row's mentions, the first to claim it does."""
    then = tl.atomic_xchg(last + rows, tl.zeros_like(rows) + now + 1, wanted, sem="relaxed")
    then = tl.where(wanted, then, now + 1)[:, None]
    row, column = rows.to(tl.int64)[:, None], tl.arange(0, PAD)[None, :]
    inside = (then <= now) & (column < WIDTH)
    state, totals = state + row * (3 * WIDTH) + column, totals + row * WIDTH + column
    _advance(state, totals, inside, then, now, lr, schedule, WIDTH)


@triton.jit
def mentioned_rows(
    mention: tensor,
    this_batch: tensor,
    next_batch: tensor,
    size: tensor,
    slots: tensor,
    SLOTS: constexpr,
    COUNT: constexpr,
) -> tensor:
    """A table's rows in two batches, which have 2 · size · COUNT mentions together."""
    place = mention // COUNT
    entity = tl.load(this_batch + place, place < size, 0)
    entity += tl.load(next_batch + place - size, (place >= size) & (place < 2 * size), 0)
    return tl.load(slots + entity * SLOTS + mention % COUNT)


@triton.jit
def update_dense(
    state: tensor,
    totals: tensor,
    place: tensor,
    now: tensor,
    lr: tensor,
    schedule: tensor,
    SIZE: constexpr,
) -> None:
    _advance(state + place, totals + place, place < SIZE, now, now, lr, schedule, SIZE)
