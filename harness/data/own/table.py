"""What every format is read into: columns of text that know where each cell came from."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import compute

from harness.errors import InputError

IsHeader = Callable[[list[str]], bool]

MEMBER_END = "\x01"
"""Follows each member of a cell that was a list."""

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$", re.IGNORECASE)


def split_type(name: str) -> tuple[str, str]:
    """A column's name, and the type that a RecBole header gives it, if any."""
    bare = _RECBOLE_TYPE.sub("", name.strip())
    return bare, name.strip()[len(bare) + 1 :].lower()


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id:token` are one name."""
    return re.sub(r"[\s_-]", "", split_type(name)[0]).casefold()


def header_test(ids: list[tuple[int | str | None, set[str]]], names: list[str]) -> IsHeader:
    """A header has the names that the sweep gives, or else a usual name for each column of ids.

    `ids` has each such column's place in the sweep, and its usual names. Where the places are
    positions, no other cell counts, since `book` may well be a value.
    """
    given = {plain(name) for name in (*names, *(at for at, _ in ids)) if isinstance(name, str)}

    def is_header(row: list[str]) -> bool:
        cells = list(map(plain, row))
        if given:
            return given <= set(cells)
        at_ids = {cells[at] for at, _ in ids if isinstance(at, int) and at < len(cells)}
        return all(usual & (set(cells) if at is None else at_ids) for at, usual in ids)

    return is_header


@dataclass(frozen=True)
class Column:
    table: "Table"
    place: int
    cells: pa.ChunkedArray  # trimmed text, and never null
    lines: np.ndarray

    def take(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        return replace(self, cells=self.cells.filter(keep), lines=self.lines[keep])

    def equals(self, text: str) -> np.ndarray:
        return compute.equal(self.cells, text).to_numpy()

    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct cells, and each row's position among them."""
        values = compute.unique(self.cells)
        return values, compute.index_in(self.cells, values).to_numpy()

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raises on the first of the `bad` rows, if there is one."""
        if bad.any():
            row, table = int(bad.argmax()), self.table
            name = repr(table.header[self.place]) if table.header else self.place
            raise InputError(
                f"{table.origin}, {table.unit} {self.lines[row]}, column {name}: "
                f"{self.cells[row].as_py()[:80]!r} {problem}."
            )


@dataclass(frozen=True)
class Table:
    origin: str
    header: list[str] | None
    width: int
    read: Callable[[int], pa.ChunkedArray]  # a column as text, by its position
    lines: np.ndarray  # of each row
    unit: str = "line"
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    def find(self, role: str, wanted: int | str) -> int:
        if isinstance(wanted, int):
            if wanted < self.width:
                return wanted
            raise InputError(
                f"{self.origin} has {self.width} columns, so there is no column {wanted} for the "
                f"{role}. Positions count from 0."
            )
        names = self.header or []
        exact = [n for n, name in enumerate(names) if name == wanted]
        return self.only(role, repr(wanted), exact or self.named({plain(wanted)}))

    def named(self, names: set[str]) -> list[int]:
        return [n for n, name in enumerate(self.header or []) if plain(name) in names]

    def only(self, role: str, wanted: str, places: list[int]) -> int:
        if len(places) == 1:
            return places[0]
        if not self.header:
            found = "it has no header. Give positions from 0"
        elif places:
            found = f"found {[self.header[n] for n in places]}. Give the name or position of one"
        else:
            found = f"its columns are {self.header[:30]}"
        raise InputError(
            f"{self.origin}: expected one column {wanted} for the {role}, but {found}."
        )

    def columns(self, places: Mapping[str, int]) -> dict[str, Column]:
        """The columns at `places`, without the rows in which all of them are empty."""
        found = {}
        for role, place in places.items():
            cells = compute.utf8_trim_whitespace(self.read(place).fill_null(""))
            found[role] = Column(self, place, cells, self.lines)
        filled = ~np.logical_and.reduce([column.equals("") for column in found.values()])
        if not filled.any():
            raise InputError(f"{self.origin} has no rows.")
        return {role: column.take(filled) for role, column in found.items()}
