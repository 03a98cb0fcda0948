"""The searches and draws behind `harness.protocol.untouched`."""

import numpy as np

from harness.kernels.jit import jit

_GROUP = 128


@jit
def nth_untouched(
    starts: np.ndarray, below: np.ndarray, users: np.ndarray, n: np.ndarray
) -> np.ndarray:
    """Binary searches, a group at a time and level by level, so that their cache misses overlap."""
    items = np.empty(len(users), np.int32)
    at, left = np.empty(_GROUP, np.int64), np.empty(_GROUP, np.int64)
    for first in range(0, len(users), _GROUP):
        user, wanted = users[first : first + _GROUP], n[first : first + _GROUP]
        for row in range(len(user)):
            at[row] = starts[user[row]]
            left[row] = starts[user[row] + 1] - at[row] + 1  # the answer lies in [at, at + left)
        longest = left[: len(user)].max()
        while longest > 1:
            for row in range(len(user)):
                half = left[row] >> 1
                at[row] += half * (below[at[row] + half - 1] <= wanted[row])
                left[row] -= half
            longest -= longest >> 1
        for row in range(len(user)):
            items[first + row] = wanted[row] + at[row] - starts[user[row]]
    return items


@jit
def distinct_below(counts: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Floyd's algorithm: for each row, distinct numbers below its count."""
    rows, size = uniform.shape
    chosen = np.empty((rows, size), np.int32)
    taken_by = np.full(counts.max(), -1)
    for row in range(rows):
        for draw in range(size):
            top = counts[row] - size + draw
            pick = int(uniform[row, draw] * (top + 1))
            if taken_by[pick] == row:
                pick = top
            taken_by[pick] = row
            chosen[row, draw] = pick
    return chosen
