"""`adam.py`'s row update and the table look-up, fused for the CPU, for one lane.

`state` is (rows, 3, width) and `last` is (rows,). `slots`, `shares` and `table_of` are a `Bank`'s.
Looked-up rows are (tables, batch, width).
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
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
from harness.engine.layout import ALIGNMENT, Bank
from harness.kernels.jit import inline, jit
from harness.kernels.simd import load, prefetch, store

_LOOK_AHEAD = 8  # rows
_CACHE_LINE = 64  # bytes
_LONGEST = 64  # numbers in a vector, where a row divides. Longer ones overflow the registers

# A batch's lists. For each read: its place in (tables × batch), and which distinct row it takes.
# For each distinct row: its number, and the step at which it was last written.
_PLACE, _SOURCE, _ROW, _THEN = range(4)

_unsigned = np.uint64  # as an index, it is not tested for counting from the end


class BankRows:
    """One lane's rows of a bank. Each `read` must be followed by its `write`."""

    def __init__(
        self, bank: Bank, state: ndarray, last: ndarray, lr: float, schedule: ndarray, batch: int
    ) -> None:
        most, width = batch * len(bank.table_of), state.shape[-1]
        self._read, self._write = _row_kernels(width)
        self._totals = np.empty((most, width), state.dtype)
        self._lookup = bank.slots.numpy(), bank.shares.numpy(), bank.table_of.numpy(), last
        self._lists = np.empty((most, 4), np.uint32), np.empty(most, state.dtype)
        self._adam = state, lr, schedule

    def read(self, ids: ndarray, now: int, pooled: ndarray) -> None:
        """Catch the rows of these entities up to step `now`, in place, and pool them."""
        self._counts = _list_reads(*self._lookup, ids, *self._lists)
        self._read(*self._adam, *self._lists, *self._counts, now, pooled)

    def write(self, now: int, d_pooled: ndarray) -> None:
        """Take the rows that were read through the next step, each once."""
        last = self._lookup[-1]
        self._write(*self._adam, *self._lists, *self._counts, now, d_pooled, self._totals, last)


@inline
def _add(
    sums: ndarray, to: int, share: float, rows: ndarray, row: int, pieces: int, length: int
) -> None:
    """sums[to] += share · rows[row]."""
    for piece in range(pieces):
        at, term = to * pieces + piece, share * load(rows, row * pieces + piece, length)
        store(sums, at, load(sums, at, length) + term)


@inline
def _advance(
    state: ndarray, at: int, gap: int, gradient: Any, width: int, rate: float, eps: float
) -> None:
    """One step of Adam for the weights in row `at`. Their moments follow, `gap` rows apart."""
    m = BETA1 * load(state, at + gap, width) + (1 - BETA1) * gradient
    v = BETA2 * load(state, at + 2 * gap, width) + (1 - BETA2) * gradient * gradient
    store(state, at, load(state, at, width) - rate * m / (np.sqrt(v) + eps))
    store(state, at + gap, m)
    store(state, at + 2 * gap, v)


@jit
def advance_dense(state: ndarray, lr: float, schedule: ndarray, now: int, grads: ndarray) -> None:
    """Take `state` (3, size) through the step after `now`."""
    step, pieces = min(now + 1, HORIZON), len(grads) // ALIGNMENT
    rate, eps = lr * schedule[step, RATE], schedule[step, EPS]
    for n in range(pieces):
        _advance(state, n, pieces, load(grads, n, ALIGNMENT), ALIGNMENT, rate, eps)


@jit
def _list_reads(
    slots: ndarray,
    shares: ndarray,
    table_of: ndarray,
    last: ndarray,
    ids: ndarray,
    lists: ndarray,
    weights: ndarray,
) -> tuple[int, int]:
    """Fill `lists`, and `weights` with the reads' shares. Returns the numbers of reads and rows.

    No branch depends on the data: an entry that is not counted is overwritten by the next.
    """
    reads = rows = 0
    for slot in range(len(table_of)):
        first = table_of[slot] * len(ids)
        for b in range(len(ids)):
            n, entity = _unsigned(reads), _unsigned(ids[b])
            lists[n, _PLACE], lists[n, _SOURCE] = first + b, slots[entity, slot]
            weights[n] = share = shares[entity, slot]
            reads += share != 0
    for read in range(reads):
        n, row = _unsigned(rows), lists[read, _SOURCE]
        # Until a row is written, `last` holds its place among the distinct rows, below zero.
        then = last[row]
        source = rows if then >= 0 else ~then
        lists[n, _ROW], lists[n, _THEN] = row, then
        lists[read, _SOURCE], last[row] = source, ~source
        rows += then >= 0
    return reads, rows


@cache
def _row_kernels(width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """`BankRows.read` and `write`, compiled for one width. They take a row in equal pieces."""
    divisors = (n for n in range(_LONGEST, _LONGEST // 4, -1) if width % n == 0)
    length = next(divisors, width)
    pieces = width // length

    @jit
    def read(
        state: ndarray,
        lr: float,
        schedule: ndarray,
        lists: ndarray,
        weights: ndarray,
        reads: int,
        rows: int,
        now: int,
        pooled: ndarray,
    ) -> None:
        carry = schedule[min(now, HORIZON), CARRY]
        for n in range(rows):
            soon = lists[_unsigned(min(n + _LOOK_AHEAD, rows - 1)), _ROW]
            for byte in range(0, 3 * width * state.itemsize + _CACHE_LINE - 1, _CACHE_LINE):
                prefetch(state.ctypes.data + soon * state.strides[0] + byte)
            first, written = 3 * pieces * lists[n, _ROW], lists[n, _THEN]
            then, idle = _unsigned(min(written, HORIZON)), _unsigned(min(now - written, HORIZON))
            travel = lr * (schedule[then, CARRY] - schedule[idle, RHO_POWER] * carry)
            for piece in range(pieces):
                w_at = first + piece
                m_at, v_at = w_at + pieces, w_at + 2 * pieces
                m, v = load(state, m_at, length), load(state, v_at, length)
                moved = travel * m / (np.sqrt(v) + schedule[then, EPS])
                store(state, w_at, load(state, w_at, length) - moved)
                store(state, m_at, m * schedule[idle, BETA1_POWER])
                store(state, v_at, v * schedule[idle, BETA2_POWER])
        pooled.fill(0)
        for n in range(reads):
            row = lists[lists[n, _SOURCE], _ROW]
            _add(pooled, lists[n, _PLACE], weights[n], state, 3 * row, pieces, length)

    @jit
    def write(
        state: ndarray,
        lr: float,
        schedule: ndarray,
        lists: ndarray,
        weights: ndarray,
        reads: int,
        rows: int,
        now: int,
        d_pooled: ndarray,
        totals: ndarray,
        last: ndarray,
    ) -> None:
        totals[:rows].fill(0)
        for n in range(reads):
            _add(totals, lists[n, _SOURCE], weights[n], d_pooled, lists[n, _PLACE], pieces, length)
        step = min(now + 1, HORIZON)
        rate, eps = lr * schedule[step, RATE], schedule[step, EPS]
        for n in range(rows):
            first = 3 * pieces * lists[n, _ROW]
            for piece in range(pieces):
                gradient = load(totals, n * pieces + piece, length)
                _advance(state, first + piece, pieces, gradient, length, rate, eps)
            last[lists[n, _ROW]] = now + 1

    return read, write
