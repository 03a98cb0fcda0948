"""A user's table of interactions: which columns hold what, and the rule for missing values."""

import numpy as np
import pandas as pd

from harness.config.datasets import Columns, DatasetEntry
from harness.data.dataset import Tables
from harness.data.files import File
from harness.data.own import values
from harness.data.own.formats import read_table
from harness.data.own.lists import one_row_an_item
from harness.data.own.table import Column, Layout, Table, header_test, plain
from harness.data.own.times import times
from harness.errors import InputError


def _with_id(*names: str) -> set[str]:
    return {name + suffix for name in names for suffix in ("", "id")}


USUAL_NAMES = {
    "user": _with_id("user", "customer", "reviewer", "visitor") | {"uid"},
    "item": _with_id("item", "movie", "product", "book", "business")
    | {"iid", "isbn", "asin", "parentasin", "sku"},
    "rating": {"rating", "ratings", "bookrating", "stars", "score", "overall"},
    "time": {"time", "timestamp", "date", "datetime", "unixreviewtime"},
}
_LIST_NAMES = {
    role: {
        f"{start}{name}{end}" for name in names for start in ("", "sequence") for end in ("", "s")
    }
    for role, names in USUAL_NAMES.items()
}


def read_interactions(
    source: File | pd.DataFrame, key: str, entry: DatasetEntry, keyed_by: dict[str, str]
) -> Tables:
    """User and item as text, any rating and time, and notes on what was left out.

    `keyed_by` has the name of the id column in each side's attribute table.
    """
    wanted = entry.columns.model_dump(exclude_none=True) if entry.columns else {}
    layout: Layout = entry.layout
    names = _LIST_NAMES if layout == "lists" else USUAL_NAMES
    if layout == "lists" and wanted in ({}, {"user": 0, "item": 1}):
        layout = "lines"
    ids_at = [(wanted.get(side), names[side]) for side in ("user", "item")]
    named = [place for place in wanted.values() if isinstance(place, str)]
    table = read_table(source, key, entry, header_test(ids_at, named), layout)
    places, notes = _places(table, entry, names, keyed_by)
    if layout != "rows":
        table = one_row_an_item(table, places["user"], places["item"])
    columns = _complete_rows(table.columns(places), entry, notes)
    if layout == "rows":
        _refuse_lists(columns)
    if table.header:
        again = [columns[side].equals(table.header[places[side]]) for side in ("user", "item")]
        columns["user"].refuse(again[0] & again[1], "repeats the header. Remove that row")

    found: dict[str, pd.Categorical | np.ndarray] = {}
    for side in ("user", "item"):
        found[side] = ids = values.ids(columns.pop(side))
        if odd := [name for name in ids.categories if name.lower() in values.MISSING]:
            notes.append(f"the {side} {odd[0]!r} is kept as a name, since the ids are not numbers")
    if "rating" in columns:
        found["rating"] = values.numbers(columns.pop("rating"), entry.decimal).astype(np.float32)
    scale = 1
    if "time" in columns:
        found["time"], scale = times(columns["time"], entry.time_format, entry.decimal)
    notes = [f"{key}: {note}" for note in table.notes + notes]
    return Tables(pd.DataFrame(found, copy=False), notes=tuple(notes), time_scale=scale)


def _places(
    table: Table, entry: DatasetEntry, names: dict[str, set[str]], keyed_by: dict[str, str]
) -> tuple[dict[str, int], list[str]]:
    usual = {role: found for role in names if (found := table.named(names[role]))}
    if entry.order == "file":
        usual.pop("time", None)
    for side in usual.keys() & {"user", "item"}:
        # Amazon's reviews have a product (parent_asin) beside its colour or size (asin).
        keys = table.named({plain(keyed_by[side])}) if side in keyed_by else []
        for preferred in keys, table.named({"parentasin"}):
            usual[side] = [n for n in usual[side] if n in preferred] or usual[side]
    columns, notes = entry.columns, []
    if columns is None and usual.keys() >= {"user", "item"}:
        places = {role: table.only(role, "of a usual name", at) for role, at in usual.items()}
        unused = [n for at, n in enumerate(table.header or []) if n and at not in places.values()]
        if unused:
            notes.append(f"columns that are not used: {', '.join(unused[:10])}")
        return places, notes
    if columns is None and not table.header and (entry.negatives or entry.layout == "lists"):
        # Either key declares a layout that starts with the user and the item.
        columns = Columns(user=0, item=1)
    if columns is None:
        advice = " If each row lists a user's items, set layout: lists." * (entry.layout == "rows")
        start = f"starts with {table.header[:30]}, which is not" if table.header else "lacks"
        raise InputError(
            f"{table.origin} {start} a header with user and item. Name the columns in the sweep, "
            "or give their positions from 0, as in columns: {user: 0, item: 1, rating: 2}." + advice
        )
    places = {role: table.find(role, place) for role, place in columns if place is not None}
    if len(set(places.values())) < len(places):
        raise InputError(f"{table.origin}: columns gives one column two roles: {places}.")
    return places, notes


def _refuse_lists(columns: dict[str, Column]) -> None:
    users, items = columns["user"], columns["item"]
    if len(users.values) == len(users.codes):  # no user has a second row
        listed = items.matches(
            r"""^[\[ ]*(?:['"]?\w*\d\w*['"]?[,;| ]+)+['"]?\w*\d\w*['"]?[ \]]*$"""
        )
        if listed.mean() > 0.5:
            items.refuse(listed, "is a list. For lists of items, set layout: lists")


def _complete_rows(
    columns: dict[str, Column], entry: DatasetEntry, notes: list[str]
) -> dict[str, Column]:
    keep = np.ones(len(columns["user"].lines), bool)
    for role, column in columns.items():
        is_id = role in ("user", "item")
        missing = keep & (
            values.no_id(column) if is_id else values.no_number(column, entry.missing)
        )
        if is_id and not entry.drop_missing_ids:
            column.refuse(
                missing, f"is no {role} id. To drop such rows, set drop_missing_ids: true"
            )
        keep &= ~missing
        if not keep.any():
            raise InputError(f"{column.table.origin}: no row with ids has a {role}. Check columns.")
        if missing.any():
            first = f"{column.table.unit} {column.lines[missing.argmax()]}"
            notes.append(
                f"{missing.sum():,} rows with no {role} are dropped (the first is {first})"
            )
    return {role: column.take(keep) for role, column in columns.items()}
