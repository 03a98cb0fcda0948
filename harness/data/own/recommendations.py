"""A table of another tool's recommendations: user, item, and a rank or a score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.config.datasets import Dialect
from harness.data.files import File
from harness.data.own import values
from harness.data.own.formats import read_table
from harness.data.own.interactions import USUAL_NAMES
from harness.data.own.table import Column, header_test
from harness.data.schema import Interactions, Schema, Side
from harness.errors import InputError

_ORDER_NAMES = {"rank": {"rank", "position"}, "score": {"score", "scores", "prediction"}}
_INFINITE = r"(?i)^[-+]?inf(inity)?$"


@dataclass(frozen=True)
class Recommendations:
    """By user, and each user's best first."""

    rows: Interactions
    places: np.ndarray  # from 0. Items that tie have the same


def read_recommendations(file: File, schema: Schema) -> Recommendations:
    """Where there are both, the rank decides. A score of −inf says that an item is not listed."""
    names = {side: USUAL_NAMES[side] for side in ("user", "item")}
    table = read_table(
        file, "lists", Dialect(), header_test([(None, n) for n in names.values()], [])
    )
    order = next((role for role, usual in _ORDER_NAMES.items() if table.named(usual)), None)
    if not (order and all(map(table.named, names.values()))):
        found = f"It starts with {table.header[:30]}" if table.header else "It has none"
        raise InputError(
            f"{file.origin} needs a header with user, item, and rank or score. {found}."
        )
    names[order] = _ORDER_NAMES[order]
    places = {role: table.only(role, repr(role), table.named(names[role])) for role in names}
    columns = table.columns(places)
    user, item = _numbers(columns["user"], schema.users), _numbers(columns["item"], schema.items)
    rows = Interactions(user, item)
    twice = pd.Index(rows.pairs(len(schema.items))).duplicated()
    columns["item"].refuse(twice, "is in this user's list twice")

    badness = _badness(columns[order], order)
    best_first = np.lexsort([item, badness, user])
    best_first = best_first[badness[best_first] < np.inf]
    rows, badness = rows.take(best_first), badness[best_first]
    levels = np.cumsum(np.append(0, badness[1:] != badness[:-1]))[: len(rows)]
    return Recommendations(rows, levels - levels[np.searchsorted(rows.user, rows.user)])


def _numbers(column: Column, side: Side) -> np.ndarray:
    ids = values.ids(column)
    numbers = pd.Index(side.ids).get_indexer(ids.categories)[ids.codes]
    column.refuse(
        numbers < 0,
        f"is no id of this data set, whose ids are such as {side.ids[0]!r}. Write the ids of the "
        "exported split, and not the tool's own numbers",
    )
    return numbers.astype(np.int32)


def _badness(column: Column, role: str) -> np.ndarray:
    infinite = column.matches(_INFINITE) & (role == "score")
    found = np.where(column.matches("^-"), -np.inf, np.inf)
    if not infinite.all():
        found[~infinite] = values.numbers(column.take(~infinite), None)
    return found if role == "rank" else -found
