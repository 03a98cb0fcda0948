"""Products of chosen rows of two tables."""

import numpy as np

_VALUES_AT_ONCE = 1 << 16  # the rows that are gathered stay in the cache


def paired_products(
    left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray
) -> np.ndarray:
    """left[a] · right[b], for each pair of rows. The two arrays of rows are broadcast."""
    a, b = np.broadcast_arrays(left_rows, right_rows)
    products, step = np.empty(a.size), 1 + _VALUES_AT_ONCE // max(1, left.shape[1])
    for start in range(0, a.size, step):
        part = slice(start, start + step)
        products[part] = np.vecdot(left[a.flat[part]], right[b.flat[part]])
    return products.reshape(a.shape)
