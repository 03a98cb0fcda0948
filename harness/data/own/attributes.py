"""A user's table of attributes, with a row per user or per item."""

from dataclasses import dataclass
from typing import Any, Self, get_args
from unicodedata import normalize

import numpy as np
import pandas as pd

from harness.config.datasets import AttributeTable
from harness.data.dataset import Attributes, Kind
from harness.data.files import File
from harness.data.own import values
from harness.data.own.formats import read_table
from harness.data.own.interactions import USUAL_NAMES
from harness.data.own.table import MEMBER_END, Column, Table, header_test, split_type
from harness.errors import InputError

MAX_MEMBERS, MAX_PADDED = 2_000, 200_000_000  # every row of a field is padded to the longest
_TITLES = {
    thing + name for thing in ("", "item", "movie", "product", "book") for name in ("title", "name")
}
_TITLE = ""  # the titles' key among the columns, which no field can have
_RECBOLE_KINDS: dict[str, Kind] = {"token": "categorical", "float": "numeric", "token_seq": "multi"}


@dataclass(frozen=True)
class AttributeReader:
    """A table of which only the header has been read."""

    side: str
    spec: AttributeTable
    table: Table
    id_place: int

    @classmethod
    def open(cls, source: File | pd.DataFrame, side: str, spec: AttributeTable) -> Self:
        usual = USUAL_NAMES[side] | {"id"}
        named = [place for place, _ in _listed(spec) if isinstance(place, str)]
        table = read_table(source, f"{side}s", spec, header_test([(spec.id, usual)], named))
        if spec.id is None:
            place = table.only(f"{side} id (the key id)", "of a usual name", table.named(usual))
        else:
            place = table.find(f"{side} id", spec.id)
        return cls(side, spec, table, place)

    @property
    def id_name(self) -> str:
        return self.table.header[self.id_place] if self.table.header else "id"

    def read(self, catalogue: pd.Index) -> tuple[Attributes, list[str]]:
        """The attributes of the ids in `catalogue`, and notes on what was left out."""
        key, table, notes = f"{self.side}s", self.table, list(self.table.notes)
        places, kinds = _fields(table, _listed(self.spec), self.id_place)
        if titled := table.named(_TITLES if self.side == "item" else set()):
            places[_TITLE] = titled[0]
        columns = table.columns({"id": self.id_place} | places)
        ids = pd.Index(values.ids(columns["id"]).astype(str))
        values.refuse_respelled(self.side, {"the interactions": catalogue, key: ids.unique()})
        used = ids.isin(catalogue)
        if not used.any():
            raise InputError(
                f"{table.origin} has none of the interactions' {key}: its first id is {ids[0]!r}, "
                f"and theirs is {catalogue[0]!r}. Check the key id."
            )
        if not used.all():
            count = (~used).sum()
            notes.append(f"{count:,} rows are of {key} with no interactions, and are not used")
        ids, columns = ids[used], {name: column.take(used) for name, column in columns.items()}
        frame = pd.DataFrame({n: _convert(columns[n], k, self.spec) for n, k in kinds.items()})
        for name in (name for name, kind in kinds.items() if kind == "multi"):
            frame[name] = _pool(frame[name], ids, columns[name])

        again = ids.duplicated()
        single = frame[[name for name, kind in kinds.items() if kind != "multi"]]
        columns["id"].refuse(
            again & ~single.assign(id=ids).duplicated().to_numpy(),
            "has a row above with other values. Keep one row for each id, or list the column "
            "under multi",
        )
        if again.any():
            notes.append(f"{again.sum():,} rows repeat an id, and are merged with its first")
        frame = frame.set_axis(ids)[~again]
        if gaps := [f"{name} {count:,}" for name, count in frame.isna().sum().items() if count]:
            notes.append(f"missing values count as unknown ({', '.join(gaps)})")
        titles = None
        if titled:
            cells = columns[_TITLE].cells.to_pandas().str.replace(MEMBER_END, " ")
            absent = values.is_missing(columns[_TITLE], [*values.MISSING, *self.spec.missing])
            titles = cells.mask(absent).set_axis(ids)[~again]
        return Attributes(frame, kinds, titles), [f"{key}: {note}" for note in notes]


def _listed(spec: AttributeTable) -> list[tuple[int | str, Kind]]:
    return [(place, kind) for kind in get_args(Kind) for place in getattr(spec, kind)]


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
        present = ~values.no_number(column, spec.missing)
        found = np.full(len(present), np.nan)
        if present.any():
            found[present] = values.numbers(column.take(present), spec.decimal)
        return pd.Series(found)
    texts = [normalize("NFC", cell).casefold() for cell in column.cells.to_pylist()]
    absent = values.is_missing(column, [*values.MISSING, *spec.missing])
    cells: list[Any] = [None if gap else text for text, gap in zip(texts, absent, strict=True)]
    if kind == "multi":
        mark = _member_separator(column, texts, spec)
        # Stripping also reads a list that pandas has written as text: ['a', 'b'].
        cells = [{part.strip("[]'\" ") for part in (cell or "").split(mark)} for cell in cells]
    return pd.Series(cells, dtype=object)


def _pool(members: pd.Series, ids: pd.Index, column: Column) -> pd.Series:
    """For each row, the members in all the rows of its id."""
    pooled: dict[str, set[str]] = {}
    for name, found in zip(ids, members, strict=True):
        pooled.setdefault(name, set()).update(found - {""})
    most = min(MAX_MEMBERS, MAX_PADDED // len(pooled))
    column.refuse(
        np.array([len(pooled[name]) > most for name in ids]),
        f"takes its id over the limit of {most:,} members. List the column under text",
    )
    cells = {name: tuple(sorted(found)) or None for name, found in pooled.items()}
    return pd.Series([cells[name] for name in ids], dtype=object)


def _member_separator(column: Column, texts: list[str], spec: AttributeTable) -> str:
    table = column.table
    if any(MEMBER_END in text for text in texts):
        return MEMBER_END
    if spec.multi_separator:
        return spec.multi_separator.casefold()
    if table.header and split_type(table.header[column.place])[1] == "token_seq":
        return " "
    return next((mark for mark in "|;," if any(mark in text for text in texts)), "|")
