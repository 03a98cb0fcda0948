"""Some users' earlier interactions, as a model is given them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from harness.data.schema import Interactions

Fetch = Callable[[], Interactions]


def by_time(rows: Interactions) -> np.ndarray:
    """The positions of `rows` by user and then time, for a model that is used by itself."""
    return np.arange(len(rows)) if rows.time is None else np.lexsort([rows.time, rows.user])


class History:
    """The rows of `users`, one user after another, and each user's oldest first.

    The nth user has `items[starts[n] : starts[n + 1]]`, which may be empty. The rows are fetched on
    first use, since a model with a vector for each user needs only `users`.
    """

    def __init__(
        self, users: np.ndarray, item_count: int, rows: Fetch, by_item: Fetch | None = None
    ) -> None:
        """`by_item` gives the same rows by user and item, which spares `matrix` two sorts."""
        self.users, self.item_count = users.copy(), item_count
        self._ascending, self._fetch, self._by_item = users, rows, by_item

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def _rows(self) -> Interactions:
        return self._fetch()

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(np.searchsorted(self._rows.user, self._ascending), len(self._rows))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def items(self) -> np.ndarray:
        return self._rows.item

    @property
    def ratings(self) -> np.ndarray | None:
        return self._rows.rating

    @property
    def times(self) -> np.ndarray | None:
        return self._rows.time

    def matrix(self) -> csr_array:
        """The binary float32 matrix (users, items), with sorted 32-bit indices."""
        if self._by_item:
            return History(self._ascending, self.item_count, self._by_item).matrix()
        parts = (
            np.ones(len(self.items), np.float32),
            self.items.copy(),
            self.starts.astype(np.int32),
        )
        matrix = csr_array(parts, (len(self), self.item_count))
        matrix.sort_indices()
        return matrix

    def last(self, length: int) -> "History":
        """Only each user's latest `length` rows."""
        from_end = np.repeat(self.starts[1:], self.lengths) - np.arange(len(self.items))
        rows = self._rows.take(from_end <= length)
        return History(self._ascending, self.item_count, lambda: rows)
