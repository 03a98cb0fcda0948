"""Products of sparse matrices, taken a block of rows at a time, and the top of each row.

Matrices are float32 and compressed by row. No value in a sparse product may be negative.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csr_array, vstack

from harness.kernels.jit import inline, jit

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Where each row starts, the columns and the values. Unsigned, an index needs no test for < 0."""

_ENTRIES_AT_ONCE = 1 << 18


def parts(matrix: csr_array) -> Parts:
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), columns, matrix.data.astype(np.float32, copy=False)


def from_parts(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int
) -> csr_array:
    size = starts[-1]
    return csr_array((values[:size], columns[:size], starts), (len(starts) - 1, width))


def rows_of(matrix: csr_array) -> np.ndarray:
    """The row of each entry, as `indices` is its column."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def scaled(
    matrix: csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> csr_array:
    """diag(rows) × matrix × diag(columns)."""
    values = matrix.data if rows is None else matrix.data * rows.repeat(np.diff(matrix.indptr))
    values = values if columns is None else values * columns.take(matrix.indices)
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def inverse_power(sums: np.ndarray, power: float) -> np.ndarray:
    """sums^−power, and 0 for a sum of 0."""
    return np.power(sums, -float(power), out=np.zeros_like(sums), where=sums > 0)


def transposed(matrix: csr_array) -> csr_array:
    return matrix.T.tocsr()


@inline
def _add_product(left: Parts, row: int, right: Parts, total: np.ndarray) -> None:
    for entry in range(left[0][row], left[0][row + 1]):
        inner, factor = np.intp(left[1][entry]), left[2][entry]
        for other in range(right[0][inner], right[0][inner + 1]):
            total[right[1][other]] += factor * right[2][other]


@jit
def _dense_product(left: Parts, right: Parts, product: np.ndarray) -> None:
    for row in range(len(product)):
        _add_product(left, row, right, product[row])


def dense_product(left: csr_array, right: csr_array) -> np.ndarray:
    """left × right, as a dense array."""
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _dense_product(parts(left), parts(right), product)
    return product


@jit
def _fill_block(
    left: Parts, right: Parts, first: int, skipped: np.ndarray, total: np.ndarray, block: Parts
) -> int:
    """Takes rows from `first` on while they are sure to fit. `total` starts and ends as zeros."""
    starts, columns, values = block
    row, size = first, 0
    while row < len(skipped) and size + len(total) < len(values):
        _add_product(left, row, right, total)
        if skipped[row] >= 0:
            total[skipped[row]] = 0
        inners, terms = left[1][left[0][row] : left[0][row + 1]], np.intp(0)
        for inner in inners:
            terms += np.intp(right[0][inner + 1] - right[0][inner])
        if terms > len(total):
            for column in range(len(total)):
                size = _move(total, column, columns, values, size)
        else:  # it is quicker to go over the terms again than over the whole row
            for inner in inners:
                for other in range(right[0][inner], right[0][inner + 1]):
                    size = _move(total, right[1][other], columns, values, size)
        row += 1
        starts[row - first] = size
    return row


@inline
def _move(
    total: np.ndarray, column: int, columns: np.ndarray, values: np.ndarray, size: int
) -> int:
    """Without a branch, which would often be mispredicted: the next entry overwrites a zero."""
    value, total[column] = total[column], 0
    columns[np.uintp(size)], values[np.uintp(size)] = column, value
    return size + (value > 0)


def product_blocks(
    left: csr_array, right: csr_array, skipped: np.ndarray
) -> Iterator[tuple[slice, csr_array]]:
    """The rows of left × right, with their place. Row n is without the column `skipped[n]`."""
    factors, width = (parts(left), parts(right)), right.shape[1]
    skipped, total, first = skipped.astype(np.intp), np.zeros(width, np.float32), 0
    starts = np.zeros(len(skipped) + 1, np.int32)
    while first < len(skipped):
        room = _ENTRIES_AT_ONCE + 2 * width
        columns, values = np.empty(room, np.int32), np.empty(room, np.float32)
        end = _fill_block(*factors, first, skipped, total, (starts, columns, values))
        yield (
            slice(first, end),
            from_parts(starts[: end - first + 1].copy(), columns, values, width),
        )
        first = end


@inline
def _select(keys: np.ndarray, count: int) -> None:
    """Quickselect: moves the `count` largest of the distinct `keys` to the front."""
    low, high = 0, len(keys)
    while low < count < high:
        middle = (low + high) // 2
        pivot, keys[middle], split = keys[middle], keys[high - 1], low
        for n in range(low, high - 1):
            key = keys[np.uintp(n)]
            keys[np.uintp(n)], keys[np.uintp(split)] = keys[np.uintp(split)], key
            split += key > pivot
        keys[high - 1], keys[split] = keys[split], pivot
        low, high = (split + 1, high) if split < count else (low, split)


@jit
def _keep_top(matrix: Parts, width: int, rng: np.random.Generator, top: Parts) -> None:
    starts, columns, values = matrix
    keys = np.empty(width, np.int64)
    for row in range(len(starts) - 1):
        first, end = np.intp(starts[row]), np.intp(starts[row + 1])
        place, last = top[0][row], top[0][row + 1]
        # Positive floats sort as their bits do. The position makes the keys distinct.
        bits = values[first:end].view(np.int32)
        for n in range(len(bits)):
            keys[n] = np.int64(bits[n]) << 32 | n
        _select(keys[: len(bits)], last - place)
        lowest, tied, wanted = 1 << 31, 0, 0
        for n in range(last - place):
            lowest = min(lowest, keys[n] >> 32)
        for n in range(len(bits)):
            tied += bits[n] == lowest
        for n in range(last - place):
            if keys[n] >> 32 == lowest:
                wanted += 1
            else:
                entry = first + (keys[n] & 0xFFFFFFFF)
                top[1][place], top[2][place] = columns[entry], values[entry]
                place += 1
        for n in range(len(bits)):  # every subset of the tied entries is as likely
            if bits[n] == lowest:
                if rng.random() * tied < wanted:
                    top[1][place], top[2][place] = columns[first + n], values[first + n]
                    place, wanted = place + 1, wanted - 1
                tied -= 1


def top_of_rows(blocks: Iterable[csr_array], count: int, rng: np.random.Generator) -> csr_array:
    """The blocks one below the other, with the `count` largest entries of each row.

    Lots are drawn among those that tie for the last places. Sparse data have many, and the columns'
    order would favour the items with low ids, which often are the old or the popular ones.
    """
    tops = []
    for block in blocks:
        width = block.shape[1]
        starts = np.append(0, np.diff(block.indptr).clip(max=min(count, width)).cumsum())
        starts = starts.astype(np.int32)
        top = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _keep_top(parts(block), width, rng, top)
        tops.append(from_parts(*top, width))
    return vstack(tops, "csr")


def last_of_top(matrix: csr_array, count: int) -> np.ndarray:
    """Each row's `count`th largest entry, or 0 where it has fewer."""
    lowest = np.zeros(matrix.shape[0], np.float32)
    for row in np.flatnonzero(np.diff(matrix.indptr) >= count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        lowest[row] = np.partition(values, -count)[-count]
    return lowest


def expected_terms(inner: int, entries: int) -> float:
    """Of the product of a matrix with its transpose, where activity is as uneven as it often is."""
    return 3 * entries**2 / inner


def product_cost(size: int, inner: int, entries: int) -> float:
    """Rough microseconds for that product, which is size × size, and for the top of its rows."""
    terms = expected_terms(inner, entries)
    return 0.0004 * terms + 0.011 * min(terms, size**2) + 0.05 * entries
