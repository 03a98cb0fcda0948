"""Sorts each user's rows by themselves, which stay in cache."""

import numpy as np
from numpy import ndarray

from harness.kernels.jit import jit


@jit
def sort_within(starts: ndarray, times: ndarray, lots: ndarray) -> ndarray:
    """The places from `starts[n]` to `starts[n + 1]` by time and then lot, for each n."""
    order = np.empty(len(times), np.int64)
    for user in range(len(starts) - 1):
        first, last = starts[user], starts[user + 1]
        by_lot = first + np.argsort(lots[first:last], kind="mergesort")
        order[first:last] = by_lot[np.argsort(times[by_lot], kind="mergesort")]
    return order
