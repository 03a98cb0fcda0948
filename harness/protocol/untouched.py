"""Draws items that a user has not touched: exactly, with no rejection loop and no dense matrix."""

import numba
import numpy as np

from harness.data.schema import Interactions, Schema

_GROUP = 128


class Untouched:
    def __init__(self, touched: Interactions, schema: Schema) -> None:
        self.starts = np.searchsorted(touched.user, np.arange(len(schema.users) + 1))
        self.counts = len(schema.items) - np.diff(self.starts)
        # For each touched item, the number of that user's untouched items below it.
        place = np.arange(len(touched)) - self.starts[touched.user]
        self.below = (touched.item - place).astype(np.int32)

    def nth(self, users: np.ndarray, n: np.ndarray) -> np.ndarray:
        """Each user's `n`th untouched item, counting from 0."""
        return _nth(self.starts, self.below, users, n)

    def sample(self, users: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """`size` distinct untouched items for each user, all such sets being equally likely."""
        places = _distinct(self.counts[users], rng.random((len(users), size)))
        return self.nth(np.repeat(users, size), places.ravel()).reshape(places.shape)


@numba.njit(cache=True, nogil=True)
def _nth(starts: np.ndarray, below: np.ndarray, users: np.ndarray, n: np.ndarray) -> np.ndarray:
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


@numba.njit(cache=True, nogil=True)
def _distinct(counts: np.ndarray, uniform: np.ndarray) -> np.ndarray:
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
