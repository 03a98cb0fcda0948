"""What every format is read into: columns of text that know where each cell came from."""

import re
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from pyarrow import compute

from harness.data.files import check_size
from harness.errors import InputError

IsHeader = Callable[[list[str]], bool]
Layout = Literal["rows", "lists", "lines"]  # "lines" are lists that may need no columns
Batch = tuple[list[pa.Array], np.ndarray]  # some rows' cells as text, by column, and their lines

HEADER_NOTE = "its first row is taken as a header (header: false would keep it)"
MAX_TEXT = 4_000_000_000  # bytes in the columns that are used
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


def refusal(table: "Table", place: int, line: int, cell: str, problem: str) -> InputError:
    name = repr(table.header[place]) if table.header else place
    shown = cell.replace(MEMBER_END, ",")[:80]
    return InputError(f"{table.origin}, {table.unit} {line}, column {name}: {shown!r} {problem}.")


@dataclass(frozen=True)
class Column:
    """Row n holds `values[codes[n]]`. Cells repeat, so this saves both memory and work."""

    table: "Table"
    place: int
    values: pa.ChunkedArray  # trimmed text, never null. Each is in use, and some may be equal
    codes: np.ndarray
    lines: np.ndarray

    @property
    def cells(self) -> pa.ChunkedArray:
        return self.values.take(self.codes)

    def take(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        codes, used = self.codes[keep], np.zeros(len(self.values), bool)
        used[codes] = True
        codes = (used.cumsum(dtype=np.int32) - 1)[codes]
        return replace(self, values=self.values.filter(used), codes=codes, lines=self.lines[keep])

    def equals(self, text: str) -> np.ndarray:
        return compute.equal(self.values, text).to_numpy()[self.codes]

    def matches(self, pattern: str) -> np.ndarray:
        return compute.match_substring_regex(self.values, pattern).to_numpy()[self.codes]

    def distinct(self) -> Self:
        """The same column, with no two values equal."""
        values = compute.unique(self.values)
        codes = compute.index_in(self.values, values).to_numpy()[self.codes]
        return replace(self, values=pa.chunked_array([values]), codes=codes)

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raises on the first of the `bad` rows, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            cell = self.values[self.codes[row]].as_py()
            raise refusal(self.table, self.place, self.lines[row], cell, problem)


@dataclass(frozen=True)
class Table:
    origin: str
    header: list[str] | None
    width: int
    batches: Callable[[list[int]], Iterator[Batch]]  # reads the columns at these positions
    unit: str = "line"
    separator: str | None = None
    notes: list[str] = field(default_factory=list)

    def find(self, role: str, wanted: int | str) -> int:
        names = self.header or []
        exact = [n for n, name in enumerate(names) if name == str(wanted)]
        if isinstance(wanted, str) or (exact and wanted >= self.width):
            return self.only(role, repr(wanted), exact or self.named({plain(str(wanted))}))
        if wanted >= self.width:
            raise InputError(
                f"{self.origin} has {self.width} columns, so there is no column {wanted} for the "
                f"{role}. Positions count from 0."
            )
        if exact and exact != [wanted]:
            raise InputError(
                f"{self.origin}: the {role} may be the column named {wanted}, or the one at that "
                f'position. Give the name in quotes: "{wanted}" or "{names[wanted]}".'
            )
        return wanted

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
        wanted = list(dict.fromkeys(places.values()))
        values: dict[int, list[pa.Array]] = {place: [] for place in wanted}
        # These grow in place, where joining pieces would need the memory twice.
        codes, kept, size = {place: array("i") for place in wanted}, array("i"), 0
        for batch, lines in self.batches(wanted):
            batch = [compute.utf8_trim_whitespace(cells.fill_null("")) for cells in batch]
            filled = np.any([compute.binary_length(cells).to_numpy() for cells in batch], axis=0)
            for place, cells in zip(wanted, batch, strict=True):
                encoded = compute.dictionary_encode(cells.filter(filled))
                before = sum(map(len, values[place]))
                codes[place].frombytes((encoded.indices.to_numpy() + before).tobytes())
                values[place].append(pa.concat_arrays([encoded.dictionary]))  # with no spare room
                size += encoded.dictionary.nbytes
            kept.frombytes(lines[filled].astype(np.int32).tobytes())
            check_size(self.origin, len(kept))
            if size > MAX_TEXT:
                raise InputError(
                    f"{self.origin} is over the limit of {MAX_TEXT / 1e9:g} GB in the columns that "
                    "are used. Use a part of it."
                )
        if not kept:
            raise InputError(f"{self.origin} has no rows.")
        lines = np.asarray(kept)
        found = {
            n: Column(self, n, pa.chunked_array(values[n]), np.asarray(codes[n]), lines)
            for n in wanted
        }
        return {role: found[place] for role, place in places.items()}
