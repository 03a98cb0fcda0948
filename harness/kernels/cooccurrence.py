"""How often two items share a user, with weights: the product XᵀX that item-to-item models cut."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from harness.kernels.jit import jit
from harness.kernels.ridge import mirror
from harness.kernels.sparse import Parts, from_parts, parts, product_blocks, scaled, transposed

_MOST_CELLS = 1 << 26  # of a product that is held whole
_CELLS_AT_ONCE = 1 << 18


def cooccurrence_bytes(items: int) -> int:
    return 4 * items**2 * (items**2 <= _MOST_CELLS)


def cooccurrences(
    seen: csr_array, users: np.ndarray, left: np.ndarray, right: np.ndarray
) -> Iterator[tuple[slice, csr_array]]:
    """The rows of diag(left) Xᵀ diag(users) X diag(right), with their place and no diagonal.

    X is binary, with sorted indices. Where the product is small and has more terms than cells, it
    is held whole, so that only one triangle needs adding up.
    """
    by_item, items = scaled(transposed(seen), columns=users), seen.shape[1]
    if items**2 > min(_MOST_CELLS, np.square(np.diff(seen.indptr), dtype=float).sum()):
        sides = scaled(by_item, rows=left), scaled(seen, columns=right)
        yield from product_blocks(*sides, skipped=np.arange(items))
        return
    whole, step = np.zeros((items, items), np.float32), max(1, _CELLS_AT_ONCE // items)
    _add_triangle(parts(by_item), parts(seen), whole)
    mirror(whole)
    left, right = left.astype(np.float32), right.astype(np.float32)
    for first in range(0, items, step):
        rows = slice(first, min(first + step, items))
        block: Parts = _compressed(whole[rows], left[rows], right)
        yield rows, from_parts(*block, items)


@jit
def _add_triangle(by_item: Parts, by_user: Parts, whole: np.ndarray) -> None:
    later = by_user[0].copy()  # where each user's items after the present one begin
    for item in range(len(whole)):
        total = whole[item]
        for entry in range(by_item[0][item], by_item[0][item + 1]):
            user, weight = np.intp(by_item[1][entry]), by_item[2][entry]
            later[user] += np.uint64(1)
            for other in range(later[user], by_user[0][user + 1]):
                total[by_user[1][other]] += weight


@jit
def _compressed(rows: np.ndarray, left: np.ndarray, right: np.ndarray) -> Parts:
    starts, size = np.zeros(len(rows) + 1, np.int32), 0
    columns, values = np.empty(rows.size, np.int32), np.empty(rows.size, np.float32)
    for row in range(len(rows)):
        for column in range(len(right)):  # without a branch: the next entry overwrites a zero
            value = rows[row, column] * left[row] * right[column]
            columns[np.uintp(size)], values[np.uintp(size)] = column, value
            size += value > 0
        starts[row + 1] = size
    return starts, columns, values
