"""What a fit keeps of its test, from which any metric is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

KEPT_CUTOFFS = (5, 10, 20, 50, 100)
"""Where every fit counts how often each item was recommended."""

LIST_LENGTH = KEPT_CUTOFFS[-1]
NO_ITEM = -1  # ends the list of a user who has fewer items left

GROUPS = 10
"""Those counts are kept for each of this many groups of users, so that they have a variance."""


def first_rows(users: np.ndarray) -> np.ndarray:
    """Where each user's rows start, among rows sorted by user."""
    return np.flatnonzero(np.diff(users, prepend=-1))


class Ranks:
    """The ranks of held-out items, where 1 is best. `users` is sorted, and has the user of each."""

    def __init__(self, ranks: np.ndarray, users: np.ndarray) -> None:
        self.starts = first_rows(users)
        self.users, self.counts = users[self.starts], np.diff(self.starts, append=len(ranks))
        several = len(self.starts) < len(ranks)
        self.ranks = ranks[np.lexsort([ranks, users])] if several else ranks  # a user's best first

    @property
    def best(self) -> np.ndarray:
        return self.ranks[self.starts]

    @property
    def places(self) -> np.ndarray:
        """The ranks that a perfect order would give."""
        return 1 + np.arange(len(self.ranks)) - np.repeat(self.starts, self.counts)

    def total(self, terms: np.ndarray) -> np.ndarray:
        """Each user's sum of a term for each rank."""
        return np.add.reduceat(terms, self.starts, dtype=float)


@dataclass(frozen=True)
class Evidence:
    """`arrays` are a fit's, by the names that docs/run-folders.md gives."""

    arrays: Mapping[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[f"evidence.{name}"]

    def __contains__(self, name: str) -> bool:
        return f"evidence.{name}" in self.arrays

    @property
    def depth(self) -> float:
        """The last rank that the model gave. Only lists from outside end before the catalogue."""
        return int(self["depth"][0]) if "depth" in self else np.inf

    def ranks(self, full: bool) -> Ranks | None:
        return self._ranks.get(full)

    @cached_property
    def _ranks(self) -> dict[bool, Ranks]:
        names = {False: "rank", True: "full_rank"}
        return {full: Ranks(self[n], self["user"]) for full, n in names.items() if n in self}

    @property
    def item_counts(self) -> np.ndarray:
        """Each item's number of training and validation rows."""
        return self.arrays["catalogue.count"]

    @property
    def user_count(self) -> int:
        """The users who have such a row."""
        return int(self.arrays["catalogue.users"][0])

    @property
    def lists(self) -> np.ndarray | None:
        """Each test user's top items, if they were kept."""
        found = self.arrays.get("lists.item")
        return None if found is None else found.reshape(-1, LIST_LENGTH)

    def shown(self, k: int) -> np.ndarray | None:
        """How often each group of users had each item in its top k: (groups, items)."""
        if "catalogue.count" not in self.arrays or k > LIST_LENGTH:
            return None
        items = len(self.item_counts)
        if k in KEPT_CUTOFFS:
            cells = self.arrays["catalogue.gap"].cumsum(dtype=np.int64)
            end = np.searchsorted(cells, (KEPT_CUTOFFS.index(k) + 1) * GROUPS * items)
            cells, times = cells[:end] % (GROUPS * items), self.arrays["catalogue.times"][:end]
        elif self.lists is not None:
            users = self["user"][first_rows(self["user"])]
            cells, times = _cells(users, self.lists[:, :k], items), None
        else:
            return None
        return np.bincount(cells, times, GROUPS * items).reshape(GROUPS, items)


def _cells(users: np.ndarray, lists: np.ndarray, items: int) -> np.ndarray:
    """The place of each listed item in a flattened (groups, items)."""
    cells = (users.astype(np.int64) % GROUPS * items)[:, None] + lists
    return cells[lists != NO_ITEM] if (lists[:, -1] == NO_ITEM).any() else cells.ravel()


def count_shown(users: np.ndarray, lists: np.ndarray, items: int) -> dict[str, np.ndarray]:
    """The arrays that `Evidence.shown` reads: the filled cells of (cutoffs, groups, items).

    Each cutoff counts the ranks after the one before it. A cell goes by its gap from the last.
    """
    cells, times = [], []
    for band, part in enumerate(np.split(lists, KEPT_CUTOFFS[:-1], axis=1)):
        counts = np.bincount(_cells(users, part, items))
        filled = np.flatnonzero(counts)
        cells.append(filled + band * GROUPS * items)
        times.append(counts[filled])
    return {
        "catalogue.gap": np.diff(np.concatenate(cells), prepend=0).astype(np.uint32),
        "catalogue.times": np.concatenate(times).astype(np.uint32),
    }
