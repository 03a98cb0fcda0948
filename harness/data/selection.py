"""Decides which of a table's rows count: one for each pair, and those that pass the filters."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from harness.config.datasets import MinInteractions
from harness.data.schema import Interactions
from harness.data.temporal import settle_cut
from harness.errors import InputError


@dataclass(frozen=True)
class RowRules:
    name: str = "The data set"
    min_rating: float | None = None
    min_interactions: MinInteractions | None = None
    temporal: bool = False  # then no row from the cut on has a say in which earlier rows stay
    cut: int | datetime | None = None  # as the sweep gives it


class Selected(NamedTuple):
    kept: np.ndarray  # the positions of the rows that stay, by user and then item
    repeats: int
    cut: int | None
    notes: list[str]


def select_rows(
    rows: Interactions, part: np.ndarray | None, rules: RowRules, time_scale: int = 1
) -> Selected:
    """`part` is each row's position in `PARTS`, where the split is given."""
    cut = early = None
    if rules.temporal and rows.time is not None:
        # Before anything is dropped, so that neither a filter nor a later row's pair can move it.
        cut = settle_cut(rules.cut, rows.time, rules.name, time_scale)
        early = rows.time < cut
    kept, notes = _one_per_pair(rows, part, keep_first=rules.temporal), []
    if repeats := len(rows) - len(kept):
        notes.append(f"{repeats:,} repeated user-item pairs count once")
    if rules.min_rating is not None:
        if rows.rating is None:
            raise InputError(f"{rules.name} has no ratings, so min_rating cannot work.")
        high = rows.rating[kept] >= np.float32(rules.min_rating)
        notes.append(f"min_rating drops {(~high).sum():,} rows rated under {rules.min_rating:g}")
        kept = kept[high]
    if fewest := rules.min_interactions:
        if early is None:
            core = _core(rows, kept, fewest)
        else:
            core = _core_before_cut(rows, kept, fewest, early)
        users, items = (
            np.count_nonzero(np.bincount(side[kept])) - np.count_nonzero(np.bincount(side[core]))
            for side in (rows.user, rows.item)
        )
        notes.append(
            f"min_interactions drops {len(kept) - len(core):,} rows, {users:,} users and "
            f"{items:,} items" + ", counting the rows before the cut" * (early is not None)
        )
        kept = core
    if not (len(kept) if early is None else early[kept].any()):
        left = "left" if early is None else "left before the cut"
        raise InputError(f"{rules.name} has no rows {left}: {'; '.join(notes)}. Lower the filters.")
    return Selected(kept, repeats, cut, notes)


def _one_per_pair(rows: Interactions, part: np.ndarray | None, keep_first: bool) -> np.ndarray:
    """The earliest part's row stays, then the latest (or the first), then the highest rated."""
    pair = rows.user.astype(np.int64) << 32 | rows.item
    order = np.argsort(pair).astype(np.int32)
    pair.sort()
    last = np.append(pair[1:] != pair[:-1], True)
    if not last.all():
        repeated = ~last | ~np.roll(last, 1)
        among = order[repeated]
        time = ~rows.time if keep_first and rows.time is not None else rows.time
        earlier = None if part is None else -part
        keys = [key[among] for key in (rows.rating, time, earlier) if key is not None]
        order[repeated] = among[np.lexsort([*keys, pair[repeated]])]
    return order[last]


def _core(rows: Interactions, kept: np.ndarray, fewest: MinInteractions) -> np.ndarray:
    """Dropping an item may leave a user short, so this goes on until no one is."""
    while True:
        user, item = rows.user[kept], rows.item[kept]
        enough = (np.bincount(user) >= fewest.user)[user] & (np.bincount(item) >= fewest.item)[item]
        if enough.all():
            return kept
        kept = kept[enough]


def _core_before_cut(
    rows: Interactions, kept: np.ndarray, fewest: MinInteractions, early: np.ndarray
) -> np.ndarray:
    """The core of the early rows, and the later rows of the users and items that are in it."""
    core = _core(rows, kept[early[kept]], fewest)
    stays = ~early
    for side, least in (rows.user, fewest.user), (rows.item, fewest.item):
        if least > 1:  # a side with no minimum may have newcomers, as it may with no filter
            stays &= np.isin(side, side[core])
    stays[core] = True
    return kept[stays[kept]]
