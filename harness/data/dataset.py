"""A prepared data set, and the tables that it is prepared from."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from harness.config.datasets import PARTS
from harness.data import text
from harness.data.schema import PADDING, UNKNOWN, Field, Interactions, Schema, Side
from harness.data.selection import RowRules, select_rows
from harness.system.digests import digest

Kind = Literal["categorical", "numeric", "multi", "text"]
NUMERIC_BANDS = 8


@dataclass(frozen=True)
class Attributes:
    """A table indexed by id, and the kind of each column to use. `multi` cells are lists."""

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    kinds: dict[str, Kind] = field(default_factory=dict)
    titles: pd.Series | None = None  # by id, as they are written


@dataclass(frozen=True)
class Tables:
    """What a reader returns. `interactions` has user and item, and may have rating and time.

    For a given split it also has `test`, which is true on the test file's rows, and may have
    `validation` likewise. `negatives` may list the negatives of each (user, item) that is tested.
    """

    interactions: pd.DataFrame
    users: Attributes = field(default_factory=Attributes)
    items: Attributes = field(default_factory=Attributes)
    notes: tuple[str, ...] = ()
    negatives: dict[tuple[str, str], list[str]] | None = None
    time_scale: int = 1  # times with fractions are multiplied by this


@dataclass(frozen=True, eq=False)
class Dataset:
    schema: Schema
    interactions: Interactions
    fingerprint: str
    notes: tuple[str, ...] = ()
    test: np.ndarray | None = None  # a given split: a mask of the interactions
    negatives: np.ndarray | None = None  # a row per test user, padded with the first test item
    validation: np.ndarray | None = None  # a mask like `test`, where that part is given too
    titles: np.ndarray | None = None  # for display only: each item's title, or None
    repeats: int = 0  # rows that were dropped because they repeat a pair
    cut: int | None = None  # the first time to test, if it was prepared for a temporal split


def prepare(
    tables: Tables, word_vectors: Path | None = None, rules: RowRules | None = None
) -> Dataset:
    """Number and encode everything, so that the order of the files' rows leaves no trace."""
    frame = tables.interactions
    user, user_ids = _number(frame["user"])
    item, item_ids = _number(frame["item"])
    rating = frame["rating"].to_numpy(np.float32) if "rating" in frame else None
    time = frame["time"].to_numpy(np.int64) if "time" in frame else None
    masks = {key: frame[key].to_numpy(bool) for key in PARTS if key in frame}
    part = np.select(list(masks.values()), list(map(PARTS.index, masks))) if masks else None

    everything = Interactions(user, item, rating, time)
    kept, repeats, cut, dropped = select_rows(
        everything, part, rules or RowRules(), tables.time_scale
    )
    notes = [*tables.notes, *dropped]
    user, user_ids = _close_gaps(user[kept], user_ids)
    item, item_ids = _close_gaps(item[kept], item_ids)
    rows = Interactions(user, item, *(None if c is None else c[kept] for c in (rating, time)))

    content: list[object] = [rows.user, rows.item, rows.rating, rows.time]
    masks = {key: mask[kept] for key, mask in masks.items()}
    test, validation, negatives = masks.get("test"), masks.get("validation"), None
    if test is not None:
        if tables.negatives is not None:
            negatives = _number_negatives(tables.negatives, rows.take(test), user_ids, item_ids)
        content += [test, negatives, *([] if validation is None else [validation])]
    sides = []
    for name, ids, attributes in (
        ("users", user_ids, tables.users),
        ("items", item_ids, tables.items),
    ):
        table = attributes.table.set_axis(attributes.table.index.astype(str))
        if attributes.kinds and (absent := (~pd.Index(ids).isin(table.index)).sum()):
            notes.append(f"{absent:,} {name} have no row of attributes, which count as unknown")
        table = table.reindex(ids)
        content.append(ids.tolist())
        fields = []
        for column, kind in attributes.kinds.items():
            encoded, identity = _encode(column, kind, table[column], word_vectors)
            fields.append(encoded)
            content += [column, kind, identity]
        sides.append(Side(ids, tuple(fields)))
    return Dataset(
        Schema(*sides),
        rows,
        digest(*content),
        tuple(notes),
        test=test,
        negatives=negatives,
        validation=validation,
        titles=_titles(tables.items.titles, item_ids),
        repeats=repeats,
        cut=cut,
    )


def _titles(titles: pd.Series | None, ids: np.ndarray) -> np.ndarray | None:
    if titles is None:
        return None
    found = titles.set_axis(titles.index.astype(str)).reindex(ids).fillna("")
    return np.array([title.strip() or None for title in found], dtype=object)


def _number_negatives(
    lists: dict[tuple[str, str], list[str]],
    test: Interactions,
    users: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    """The lines of a user's test items are pooled, and those items are no rivals of each other."""
    number = {name: n for n, name in enumerate(items)}
    pooled: dict[int, Counter[int]] = {}
    held: dict[int, list[int]] = {}
    for user, item in zip(test.user, test.item, strict=True):
        line = Counter(number[name] for name in lists[users[user], items[item]])
        pooled[user] = pooled.get(user, line) | line
        held.setdefault(user, []).append(item)
    width = max((found.total() for found in pooled.values()), default=0)
    rivals = np.empty((len(pooled), width), np.int32)
    for row, found, (first, *others) in zip(rivals, pooled.values(), held.values(), strict=True):
        listed = sorted(item for item in found.elements() if item not in others)
        row[:] = listed + [first] * (width - len(listed))
    return rivals


def _close_gaps(numbers: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the ids, without the ids that a filter has left unused."""
    used = np.bincount(numbers, minlength=len(ids)) > 0
    return (used.cumsum(dtype=np.int32) - 1)[numbers], ids[used]


def _number(ids: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the distinct ids, and those ids, sorted as text."""
    codes, distinct = pd.factorize(ids)
    names, positions = np.unique(np.array(distinct.astype(str), dtype=object), return_inverse=True)
    return positions.astype(np.int32)[codes], names


def _encode(
    name: str, kind: Kind, column: pd.Series, word_vectors: Path | None
) -> tuple[Field, object]:
    """The field, and what stands for it in the fingerprint."""
    if kind == "text":
        # The vectors' last digits depend on the machine, so their recipe stands in for them.
        words = [text.tokenise(value) for value in column.fillna("")]
        vectors = text.embed(words, word_vectors)
        return Field(name, "text", vectors.shape[1], vectors), [words, text.recipe(word_vectors)]
    if kind == "numeric":
        edges = column.quantile(list(np.linspace(0, 1, NUMERIC_BANDS + 1)[1:-1]))
        # No band can begin at the lowest value, or a column of mostly zeros would be one band.
        edges = edges.mask(edges == column.min(), column[column > column.min()].min())
        column = band(column, sorted(edges.dropna().unique()))
    members = column.reset_index(drop=True).explode().dropna()
    codes, vocabulary = _number(members)
    # Sorted and distinct within an entity, so that the order of a cell's members does not matter.
    entity, codes = np.unique(np.stack([members.index.to_numpy(), codes + 1]), axis=1)
    place = np.arange(len(entity)) - np.searchsorted(entity, entity)
    values = np.full((len(column), place.max(initial=0) + 1), PADDING, np.int32)
    values[:, 0] = UNKNOWN
    values[entity, place] = codes
    return Field(
        name, "multi" if kind == "multi" else "categorical", len(vocabulary) + 1, values
    ), values


def band(numbers: pd.Series, starts: list[float]) -> pd.Series:
    """The band of each number, where a new band begins at each of `starts`. Missing stays so."""
    bands = pd.Series(np.searchsorted(starts, numbers, side="right"), numbers.index, "Int64")
    return bands.where(numbers.notna())
