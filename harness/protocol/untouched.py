"""Draws items that a user has not touched: exactly, with no rejection loop and no dense matrix."""

import numpy as np

from harness.data.schema import Interactions, Schema
from harness.kernels.sampling import distinct_below, nth_untouched


class Untouched:
    """With `only_seen`, it draws among the items that have a row in `touched`.

    Those are then the `pool`, and `counts` and `below` count within it.
    """

    def __init__(self, touched: Interactions, schema: Schema, only_seen: bool = False) -> None:
        items, count, self.pool = touched.item, len(schema.items), None
        if only_seen:
            seen = np.bincount(items, minlength=count) > 0
            self.pool = np.flatnonzero(seen).astype(np.int32)
            items, count = (seen.cumsum() - 1)[items], len(self.pool)
        self.starts = np.searchsorted(touched.user, np.arange(len(schema.users) + 1))
        self.counts = count - np.diff(self.starts)
        # For each touched item, the number of that user's untouched items below it.
        place = np.arange(len(touched)) - self.starts[touched.user]
        self.below = (items - place).astype(np.int32)

    def nth(self, users: np.ndarray, n: np.ndarray) -> np.ndarray:
        """Each user's `n`th untouched item, counting from 0. Past the last, it means nothing."""
        found = nth_untouched(self.starts, self.below, users, n)
        return found if self.pool is None else self.pool.take(found, mode="clip")

    def sample(self, users: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """`size` distinct untouched items for each user, all such sets being equally likely."""
        places = distinct_below(self.counts[users], rng.random((len(users), size)))
        return self.nth(np.repeat(users, size), places.ravel()).reshape(places.shape)
