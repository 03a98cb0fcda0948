"""Non-negative elastic nets of each column of a binary X on the others, by coordinate descent."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from harness.kernels.cooccurrence import cooccurrences
from harness.kernels.jit import inline, jit
from harness.kernels.sparse import from_parts, rows_of

_ENTRIES_AT_ONCE = 1 << 18
_TOLERANCE = 2e-4  # of the largest first step
_NARROWING = 0.8

Gram = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Where each row's values start, where its columns do, and those two. A whole row lists none."""


def _gram(x: csr_array) -> Gram:
    """XᵀX without its diagonal. A row that may be half full is kept whole, and added as vectors."""
    width = x.shape[1]
    terms = (np.diff(x.indptr) @ x).astype(np.int64)  # as many entries as a row can have
    whole = 2 * terms >= width
    values = np.zeros(np.where(whole, width, terms).sum(), np.float32)
    columns = np.empty(terms[~whole].sum(), np.uint32)
    starts, listed = np.zeros((2, width + 1), np.int64)
    for rows, block in cooccurrences(x, np.ones(x.shape[0]), np.ones(width), np.ones(width)):
        ends, row, sizes = (
            slice(rows.start + 1, rows.stop + 1),
            rows_of(block),
            np.diff(block.indptr),
        )
        starts[ends] = starts[rows.start] + np.where(whole[rows], width, sizes).cumsum()
        listed[ends] = listed[rows.start] + np.where(whole[rows], 0, sizes).cumsum()
        in_whole = whole[rows][row]
        places = np.where(in_whole, block.indices, np.arange(block.nnz) - block.indptr[row])
        values[starts[rows][row] + places] = block.data
        columns[listed[rows.start] : listed[rows.stop]] = block.indices[~in_whole]
    return starts, listed, values, columns


@inline
def _row(gram: Gram, row: int) -> tuple[np.ndarray, np.ndarray]:
    return gram[2][gram[0][row] : gram[0][row + 1]], gram[3][gram[1][row] : gram[1][row + 1]]


@jit(fastmath={"contract"})
def _subtract(gram: Gram, row: int, factor: float, total: np.ndarray) -> None:
    values, columns = _row(gram, row)
    if len(values) == len(total):
        for n in range(len(total)):
            total[n] -= factor * values[n]
    else:
        for n in range(len(values)):
            total[columns[n]] -= factor * values[n]


@jit
def _descend(
    gram: Gram, scale: np.ndarray, free: np.ndarray, pull: np.ndarray, weights: np.ndarray
) -> None:
    """Minimises over the `weights` of the columns `free`, which start as zeros.

    `pull` is Xᵀy − l₁ less what the other weights explain, so a weight is best at pull × scale².
    A step costs a whole row of XᵀX, and a test of one next to nothing. So a sweep takes only the
    steps that gain more than a bar, which falls from sweep to sweep.
    """
    bar = np.float32(0)
    for column in free:
        bar = max(bar, pull[column] * scale[column])
    last, moved = bar * np.float32(_TOLERANCE), True
    while bar > last or moved:
        bar, moved = max(bar * np.float32(_NARROWING), last), False
        for n, column in enumerate(free):
            best = max(pull[column], np.float32(0)) * scale[column] * scale[column]
            if abs(best - weights[n]) > bar * scale[column]:
                _subtract(gram, column, best - weights[n], pull)
                weights[n], moved = best, True


@jit
def _fill_block(
    gram: Gram, scale: np.ndarray, l1: float, first: int, block: tuple[np.ndarray, ...]
) -> int:
    starts, kept_columns, kept_weights = block
    width, target, size = len(scale), first, 0
    pull, weights = np.zeros(width, np.float32), np.zeros(width, np.float32)
    free = np.zeros(width, np.uint32)
    while target < width and size + width <= len(kept_weights):
        # Nothing is negative, so only a column whose product with the target exceeds l₁ can enter.
        (values, columns), count = _row(gram, target), 0
        for n in range(len(values)):
            if values[n] > l1:
                free[count] = np.uint32(n) if len(values) == width else columns[n]
                pull[free[count]], weights[count] = values[n] - l1, 0
                count += 1
        _descend(gram, scale, free[:count], pull, weights)
        for n in range(count):
            if weights[n] > 0:
                kept_columns[size], kept_weights[size] = free[n], weights[n]
                size += 1
        target += 1
        starts[target - first] = size
    return target


def elastic_nets(x: csr_array, l1: float, l2: float) -> Iterator[csr_array]:
    """Blocks of rows. Row j minimises ½‖xⱼ − Xw‖² + l₁ Σw + ½ l₂ ‖w‖², with w ≥ 0 and wⱼ = 0."""
    gram, width, first = _gram(x), x.shape[1], 0
    squares = x.sum(0) + l2
    scale = (1 / np.sqrt(np.where(squares > 0, squares, 1))).astype(np.float32)
    while first < width:
        room = _ENTRIES_AT_ONCE + 2 * width
        starts = np.zeros(width - first + 1, np.int32)
        columns, weights = np.empty(room, np.int32), np.empty(room, np.float32)
        end = _fill_block(gram, scale, np.float32(l1), first, (starts, columns, weights))
        yield from_parts(starts[: end - first + 1], columns, weights, width)
        first = end
