"""The data types that models see. Users and items are numbered from 0."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

UNKNOWN = 0
"""The code that an attribute's missing and absurd values share."""

PADDING = -1
"""Fills a multi-valued field's rows up to the longest one."""


@dataclass(frozen=True, eq=False)
class Field:
    """One attribute of all users, or of all items.

    `values` has a row per entity: one code below `size` (categorical), codes followed by
    `PADDING` (multi), or a fixed vector of length `size` (text).
    """

    name: str
    kind: Literal["categorical", "multi", "text"]
    size: int
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Side:
    """All users, or all items: their original ids, sorted as text, and their attributes."""

    ids: np.ndarray
    attributes: tuple[Field, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """NumPy would visit each id, and strings need no copy."""
        return type(self)(self.ids.copy(), deepcopy(self.attributes, memo))

    @property
    def id(self) -> Field:
        return Field("id", "categorical", len(self), np.arange(len(self), dtype=np.int32)[:, None])

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.id, *self.attributes)


@dataclass(frozen=True, eq=False)
class Schema:
    """The catalogue and its vocabularies, fixed before any split."""

    users: Side
    items: Side


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct (user, item) pairs, sorted by user and then item. Times are 64-bit integers."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None = None
    time: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.user)

    @property
    def ratings(self) -> np.ndarray:
        """`rating`, for code that serves the rating task, where it is always there."""
        assert self.rating is not None
        return self.rating

    def pairs(self, item_count: int) -> np.ndarray:
        """A number for each row's pair, which sorts by user and then item."""
        return self.user.astype(np.int64) * item_count + self.item

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.user[rows],
            self.item[rows],
            None if self.rating is None else self.rating[rows],
            None if self.time is None else self.time[rows],
        )
