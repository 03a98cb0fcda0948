"""Decides which of a table's rows count: one for each pair, and those that pass the filters."""

from dataclasses import dataclass

import numpy as np

from harness.config.datasets import MinInteractions
from harness.data.schema import Interactions
from harness.errors import InputError


@dataclass(frozen=True)
class RowRules:
    name: str = "The data set"
    keep_first: bool = False  # for a split in time, where a later row must not displace an earlier
    min_rating: float | None = None
    min_interactions: MinInteractions | None = None


def select_rows(
    rows: Interactions, part: np.ndarray | None, rules: RowRules
) -> tuple[np.ndarray, int, list[str]]:
    """The positions of the rows that stay, the number of repeats, and notes on what went."""
    kept, notes = _one_per_pair(rows, part, rules.keep_first), []
    if repeats := len(rows) - len(kept):
        notes.append(f"{repeats:,} repeated user-item pairs count once")
    if rules.min_rating is not None:
        if rows.rating is None:
            raise InputError(f"{rules.name} has no ratings, so min_rating cannot work.")
        high = rows.rating[kept] >= np.float32(rules.min_rating)
        notes.append(f"min_rating drops {(~high).sum():,} rows rated under {rules.min_rating:g}")
        kept = kept[high]
    if rules.min_interactions:
        core = _core(rows, kept, rules.min_interactions)
        users, items = (
            np.count_nonzero(np.bincount(side[kept])) - np.count_nonzero(np.bincount(side[core]))
            for side in (rows.user, rows.item)
        )
        notes.append(
            f"min_interactions drops {len(kept) - len(core):,} rows, {users:,} users and "
            f"{items:,} items"
        )
        kept = core
    if not len(kept):
        raise InputError(f"{rules.name} has no rows left: {'; '.join(notes)}. Lower the filters.")
    return kept, repeats, notes


def _one_per_pair(rows: Interactions, part: np.ndarray | None, keep_first: bool) -> np.ndarray:
    """The earliest part's row stays, then the latest (or the first), then the highest rated."""
    pair = rows.user.astype(np.int64) << 32 | rows.item
    order = np.argsort(pair)
    last = np.append(np.diff(pair[order]) != 0, True)
    if not last.all():
        repeated = ~last | ~np.roll(last, 1)
        among = order[repeated]
        time = ~rows.time if keep_first and rows.time is not None else rows.time
        earlier = None if part is None else -part
        keys = [key[among] for key in (rows.rating, time, earlier, pair) if key is not None]
        order[repeated] = among[np.lexsort(keys)]
    return order[last]


def _core(rows: Interactions, kept: np.ndarray, fewest: MinInteractions) -> np.ndarray:
    """Dropping an item may leave a user short, so this goes on until no one is."""
    while True:
        user, item = rows.user[kept], rows.item[kept]
        enough = (np.bincount(user) >= fewest.user)[user] & (np.bincount(item) >= fewest.item)[item]
        if enough.all():
            return kept
        kept = kept[enough]
