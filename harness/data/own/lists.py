"""`layout: lists`, in which a line, or a cell, holds all of a user's items."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from harness.config.datasets import Dialect
from harness.data.files import File
from harness.data.own.table import MEMBER_END, Batch, IsHeader, Table, refusal
from harness.errors import InputError

_MARKS = (MEMBER_END, ",", ";", "|")  # the first that occurs separates members, or else blanks do
_AROUND = "[]()'\" \t"  # a list that Python has written as text: ['a', 'b']
_USER_AND_REST = r"^\s*(?P<user>[^\s,;|]*?):*(?:[\s,;|]+(?P<rest>.*))?$"


def is_line_a_user(lines: list[str]) -> bool:
    """Whether each line is a user and then items with one kind of mark between them.

    Two kinds, or quotes, mean that some marks separate columns, and the others a cell's members.
    """
    rests = "".join(re.sub(_USER_AND_REST, r"\2", line).strip() for line in lines)
    marks = set(re.findall(r'[,;|\t "]', re.sub(r" *([,;|\t]) *", r"\1", rests)))
    return len(marks) < 2 and '"' not in marks


def read_lines(file: File, dialect: Dialect, is_header: IsHeader) -> Table:
    """A table of two columns: the start of each line, and the rest of it."""

    def split(lines: list[str]) -> list[pa.Array]:
        return list(compute.extract_regex(pa.array(lines, pa.string()), _USER_AND_REST).flatten())

    start = [line for line, _ in zip(file.lines(dialect.encoding), range(2), strict=False)]
    if not start:
        raise InputError(f"{file.origin} has no rows.")
    (number, first), (_, second) = start[0], start[-1]
    names = [cells[0].as_py() for cells in split([first])]
    has_header = dialect.header
    if has_header is None:
        has_header = is_header(names) or bool(
            re.search(r"\d", second) and not re.search(r"\d", first)
        )

    def batches(places: list[int]) -> Iterator[Batch]:
        for line, block in file.blocks(dialect.encoding, skip=number * has_header):
            columns = split(block.split("\n")[:-1])
            yield [columns[n] for n in places], line + np.arange(len(columns[0]))

    return Table(file.origin, names if has_header else None, 2, batches)


def one_row_an_item(table: Table, user: int, item: int) -> Table:
    """Any rating and time are lists too, with a member for each item."""

    def batches(places: list[int]) -> Iterator[Batch]:
        for columns, lines in table.batches(places):
            cells = {n: column.fill_null("") for n, column in zip(places, columns, strict=True)}
            lists = {n: _members(column) for n, column in cells.items() if n != user}
            rows = lists[item][1]
            counts = np.bincount(rows, minlength=len(lines))
            for n, (_, others) in lists.items():
                if (
                    bad := np.flatnonzero(np.bincount(others, minlength=len(lines)) != counts)
                ).size:
                    cell, problem = cells[n][bad[0]].as_py(), "does not have a value for each item"
                    raise refusal(table, n, lines[bad[0]], cell, problem)
            yield [cells[n].take(rows) if n == user else lists[n][0] for n in places], lines[rows]

    return replace(table, batches=batches)


def _members(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The members of all the cells, and the row of each."""
    marks = (m for m in _MARKS if compute.any(compute.match_substring(cells, m)).as_py())
    mark = next(marks, None)
    lists = compute.split_pattern(cells, mark) if mark else compute.ascii_split_whitespace(cells)
    members = compute.utf8_trim(compute.list_flatten(lists), _AROUND)
    filled = compute.not_equal(members, "")
    return members.filter(filled), compute.list_parent_indices(lists).filter(filled).to_numpy()
