"""`adam.py`'s row update and the table look-up, fused for the CPU.

Arrays lead with the lane. `state` is (lanes, rows, 3, width) and `last` is (lanes, rows).
`slots`, `shares` and `table_of` are a `Bank`'s; looked-up rows are (lanes, tables, batch, width).
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy import ndarray

from harness.engine.adam import (
    BETA1,
    BETA1_POWER,
    BETA2,
    BETA2_POWER,
    CARRY,
    EPS,
    HORIZON,
    RATE,
    RHO_POWER,
)

_LOOK_AHEAD = 6  # rows
_CACHE_LINE = 64  # bytes

# NumPy's error model drops the test for division by zero, which would keep the loops scalar.
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@numba.njit(inline="always")
def _advance(row: ndarray, gradient: ndarray, width: int, rate: float, eps: float) -> None:
    real = row.dtype.type
    for d in range(width):
        m = real(BETA1) * row[1, d] + real(1 - BETA1) * gradient[d]
        v = real(BETA2) * row[2, d] + real(1 - BETA2) * gradient[d] * gradient[d]
        row[0, d] -= rate * m / (np.sqrt(v) + eps)
        row[1, d] = m
        row[2, d] = v


@_kernel
def advance_dense(state: ndarray, grads: ndarray, now: int, lr: ndarray, schedule: ndarray) -> None:
    """Take `state` (lanes, 3, size) through the step after `now`."""
    step = min(now + 1, HORIZON)
    for lane in range(len(state)):
        rate = lr[lane] * schedule[step, RATE]
        _advance(state[lane], grads[lane], state.shape[2], rate, schedule[step, EPS])


@intrinsic
def _prefetch(context: Any, address: Any) -> Any:
    """Start loading the cache line at an address. Numba has no built-in for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(1), flag(3), flag(1)])

    return numba.void(address), emit


@_kernel
def _list_reads(
    slots: ndarray, shares: ndarray, table_of: ndarray, ids: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """For each row that a batch reads: the row, its share, and its place in (tables × batch)."""
    rows = np.empty(len(ids) * len(table_of), np.uint32)
    weights, places = np.empty(len(rows), shares.dtype), np.empty_like(rows)
    count = 0
    for slot in range(len(table_of)):
        for b in range(len(ids)):
            rows[count], weights[count] = slots[ids[b], slot], shares[ids[b], slot]
            places[count] = table_of[slot] * len(ids) + b
            count += weights[count] != 0  # the next read overwrites one that is only padding
    return rows[:count], weights[:count], places[:count]


@cache
def row_kernels(width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """`read` and `write`, compiled for one width: loops of a known length become vector code."""

    @_kernel
    def read(
        state: ndarray,
        last: ndarray,
        slots: ndarray,
        shares: ndarray,
        table_of: ndarray,
        ids: ndarray,
        now: int,
        lr: ndarray,
        schedule: ndarray,
        pooled: ndarray,
    ) -> None:
        """Catch the batch's rows up to step `now`, in place, and pool them."""
        carry = schedule[min(now, HORIZON), CARRY]
        for lane in range(len(state)):
            rows, weights, places = _list_reads(slots, shares, table_of, ids[lane])
            bank, written, out = state[lane], last[lane], pooled[lane].reshape(-1, width)
            out.fill(0)
            for n in range(len(rows)):
                soon = rows[min(n + _LOOK_AHEAD, len(rows) - 1)]
                _prefetch(written.ctypes.data + soon * written.itemsize)
                for byte in range(0, 3 * width * bank.itemsize + _CACHE_LINE - 1, _CACHE_LINE):
                    _prefetch(bank.ctypes.data + soon * bank.strides[0] + byte)
                r, place, share = rows[n], places[n], weights[n]
                if written[r] < now:
                    then, idle = min(written[r], HORIZON), min(now - written[r], HORIZON)
                    travel = lr[lane] * (schedule[then, CARRY] - schedule[idle, RHO_POWER] * carry)
                    eps = schedule[then, EPS]
                    decay1, decay2 = schedule[idle, BETA1_POWER], schedule[idle, BETA2_POWER]
                    for d in range(width):
                        m, v = bank[r, 1, d], bank[r, 2, d]
                        bank[r, 0, d] -= travel * m / (np.sqrt(v) + eps)
                        bank[r, 1, d] = m * decay1
                        bank[r, 2, d] = v * decay2
                    written[r] = now
                for d in range(width):
                    out[place, d] += share * bank[r, 0, d]

    @_kernel
    def write(
        state: ndarray,
        last: ndarray,
        slots: ndarray,
        shares: ndarray,
        table_of: ndarray,
        ids: ndarray,
        now: int,
        lr: ndarray,
        schedule: ndarray,
        d_pooled: ndarray,
    ) -> None:
        """Take the rows that `read` caught up through the next step, each once."""
        step = min(now + 1, HORIZON)
        for lane in range(len(state)):
            rows, weights, places = _list_reads(slots, shares, table_of, ids[lane])
            bank, written, grads = state[lane], last[lane], d_pooled[lane].reshape(-1, width)
            totals = np.empty((len(rows), width), state.dtype)
            count = 0
            for n in range(len(rows)):
                r, place, share = rows[n], places[n], weights[n]
                # Until the row is written, `written` holds its place in `totals`, below zero.
                if written[r] >= 0:
                    written[r] = ~count
                    rows[count] = r
                    for d in range(width):
                        totals[count, d] = share * grads[place, d]
                    count += 1
                else:
                    total = ~written[r]
                    for d in range(width):
                        totals[total, d] += share * grads[place, d]
            rate, eps = lr[lane] * schedule[step, RATE], schedule[step, EPS]
            for n in range(count):
                soon = rows[min(n + _LOOK_AHEAD, count - 1)]
                for byte in range(0, 3 * width * bank.itemsize + _CACHE_LINE - 1, _CACHE_LINE):
                    _prefetch(bank.ctypes.data + soon * bank.strides[0] + byte)
                _advance(bank[rows[n]], totals[n], width, rate, eps)
                written[rows[n]] = now + 1

    return read, write
