"""A user's table of attributes, with a row per user or per item."""

from typing import Any, get_args
from unicodedata import normalize

import numpy as np
import pandas as pd

from harness.config.datasets import AttributeTable
from harness.data.dataset import Attributes, Kind
from harness.data.own import values
from harness.data.own.formats import read_table
from harness.data.own.interactions import USUAL_NAMES
from harness.data.own.table import MEMBER_END, Column, Table, header_test, split_type
from harness.data.sources import File
from harness.errors import InputError

MAX_MEMBERS = 200  # every row of a field is padded to the longest
_TITLES = {
    thing + name for thing in ("", "item", "movie", "product", "book") for name in ("title", "name")
}
_TITLE = ""  # the titles' key among the columns, which no field can have
_RECBOLE_KINDS: dict[str, Kind] = {"token": "categorical", "float": "numeric", "token_seq": "multi"}


def read_attributes(
    source: File | pd.DataFrame, side: str, spec: AttributeTable, catalogue: pd.Index
) -> tuple[Attributes, list[str]]:
    """The attributes of the ids in `catalogue`, and notes on what was left out."""
    key, usual = f"{side}s", USUAL_NAMES[side] | {"id"}
    listed = [(place, kind) for kind in get_args(Kind) for place in getattr(spec, kind)]
    named = [place for place, _ in listed if isinstance(place, str)]
    table = read_table(source, key, spec, header_test([(spec.id, usual)], named))
    if spec.id is None:
        id_place = table.only(f"{side} id (the key id)", "of a usual name", table.named(usual))
    else:
        id_place = table.find(f"{side} id", spec.id)
    places, kinds = _fields(table, listed, id_place)

    titled = table.named(_TITLES)[:1] if side == "item" else []
    columns = table.columns(
        {"id": id_place} | places | dict.fromkeys([_TITLE] * len(titled), *titled)
    )
    ids = pd.Index(values.ids(columns["id"]).astype(str))
    used = ids.isin(catalogue)
    if not used.any():
        raise InputError(
            f"{table.origin} has none of the interactions' {key}: its first id is {ids[0]!r}, and "
            f"theirs is {catalogue[0]!r}. Check the key id. Ids are text, so 7 is not 007 or 7.0."
        )
    notes = list(table.notes)
    if not used.all():
        notes.append(f"{(~used).sum():,} rows are of {key} with no interactions, and are not used")
    columns = {name: column.take(used) for name, column in columns.items()}
    frame = pd.DataFrame({n: _convert(columns[n], kind, spec) for n, kind in kinds.items()})

    again = ids[used].duplicated()
    columns["id"].refuse(
        again & ~frame.assign(id=ids[used]).duplicated().to_numpy(),
        "has a row above with other values. Keep one row for each id",
    )
    if again.any():
        notes.append(f"{again.sum():,} repeated rows count once")
    frame = frame.set_axis(ids[used])[~again]
    if gaps := [f"{name} {count:,}" for name, count in frame.isna().sum().items() if count]:
        notes.append(f"missing values count as unknown ({', '.join(gaps)})")
    titles = None
    if titled:
        cells = columns[_TITLE].cells.to_pandas().str.replace(MEMBER_END, " ")
        titles = cells.set_axis(ids[used])[~again]
    return Attributes(frame, kinds, titles), [f"{key}: {note}" for note in notes]


def _fields(
    table: Table, listed: list[tuple[int | str, Kind]], id_place: int
) -> tuple[dict[str, int], dict[str, Kind]]:
    """Each field's column and kind. A RecBole header gives them, if the sweep lists none."""
    typed = [split_type(name) for n, name in enumerate(table.header or []) if n != id_place]
    listed = listed or [(name, _RECBOLE_KINDS[of]) for name, of in typed if of in _RECBOLE_KINDS]
    if not listed:
        raise InputError(
            f"{table.origin}: list the columns to use under categorical, numeric, multi or text."
            + (f" It has {table.header[:30]}." if table.header else "")
        )
    places, kinds = {}, {}
    for wanted, kind in listed:
        name = split_type(wanted)[0] if isinstance(wanted, str) else f"column {wanted}"
        if name in places or name == "id":
            raise InputError(
                f"{table.origin}: there is a field {name!r} already. List a column once, and give "
                "an attribute that is named id by its position."
            )
        places[name], kinds[name] = table.find(f"{kind} field", wanted), kind
    return places, kinds


def _convert(column: Column, kind: Kind, spec: AttributeTable) -> pd.Series:
    if kind == "numeric":
        present = ~values.is_missing(column)
        found = np.full(len(present), np.nan)
        if present.any():
            found[present] = values.numbers(column.take(present), spec.decimal)
        return pd.Series(found)
    texts = [normalize("NFC", cell).casefold() for cell in column.cells.to_pylist()]
    cells: list[Any] = [None if text in values.MISSING else text for text in texts]
    if kind == "multi":
        mark = _member_separator(column, texts, spec)
        # Stripping also reads a list that pandas has written as text: ['a', 'b'].
        members = [{part.strip("[]'\" ") for part in (cell or "").split(mark)} for cell in cells]
        column.refuse(
            np.array(list(map(len, members))) > MAX_MEMBERS,
            f"is over the limit of {MAX_MEMBERS} members. List the column under text",
        )
        cells = [tuple(sorted(found - {""})) or None for found in members]
    return pd.Series(cells, dtype=object)


def _member_separator(column: Column, texts: list[str], spec: AttributeTable) -> str:
    table = column.table
    if any(MEMBER_END in text for text in texts):
        return MEMBER_END
    if spec.multi_separator:
        return spec.multi_separator.casefold()
    if table.header and split_type(table.header[column.place])[1] == "token_seq":
        return " "
    return next((mark for mark in "|;," if any(mark in text for text in texts)), "|")
