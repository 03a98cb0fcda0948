"""`layout: lists`, in which a line, or a cell, holds all of a user's items."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from harness.config.datasets import Dialect
from harness.data.files import File
from harness.data.own.table import HEADER_NOTE, MEMBER_END, Batch, IsHeader, Table, refusal
from harness.errors import InputError

_MARKS = (MEMBER_END, "::", ",", ";", "|")  # the first that occurs is between members, else blanks
_AROUND = "[]()'\" \t"  # a list that Python has written as text: ['a', 'b']
# Such as `Ann Lee,4,10` or `ann 4,10`, and `1:4,10`.
_UNCLEAR_USER = r"\s*(?:[^\s\d,;|:]+ +[^\s,;|][^\t,;|]*[\t,;|]\s*\S|\d+:+\d)"


def _user_and_rest(separator: str | None) -> str:
    mark = re.escape(separator) if separator else r":?(?:[\s,;|]+|$)"
    return rf"^ *(?P<user>.*?)(?:{mark}(?P<rest>.*))?$"


def is_line_a_user(lines: list[str], dialect: Dialect, is_header: IsHeader) -> bool:
    """Whether each line is a user and then items with one kind of mark between them.

    Two kinds, or quotes, mean that some marks separate columns, and the others a cell's members.
    """
    pattern = _user_and_rest(dialect.separator)
    rests = "".join(re.sub(pattern, r"\2", line).strip() for line in lines)
    marks = set(re.findall(r'[,;|\t "]', re.sub(r" *([,;|\t]) *", r"\1", rests)))
    names = re.findall(r"[^\s,;|]+", lines[0])
    return len(marks) < 2 and '"' not in marks and not (len(names) > 2 and is_header(names))


def read_lines(file: File, lines: list[str], dialect: Dialect, is_header: IsHeader) -> Table:
    """A table of two columns: the start of each line, and the rest. `lines` are its first."""
    filled = [(n, found) for n, line in enumerate(lines) if (found := line.strip())]
    if not filled:
        raise InputError(f"{file.origin} has no rows.")
    for n, line in filled:
        if not dialect.separator and re.match(_UNCLEAR_USER, line):
            raise InputError(
                f"{file.origin}, line {n + 1}: it is not clear where the user ends in "
                f'{line[:40]!r}. Name the mark that follows it, such as separator: ",".'
            )
    pattern = _user_and_rest(dialect.separator)
    first, *rest = (re.sub(pattern, r"\1\n\2", line).split("\n") for _, line in filled)
    has_header, notes = bool(dialect.header), []
    if dialect.header is None:
        digits = [any(map(str.isdigit, user)) for user, _ in (first, *rest)]
        if has_header := is_header(first) or (not digits[0] and bool(rest) and all(digits[1:])):
            notes.append(HEADER_NOTE)

    def batches(places: list[int]) -> Iterator[Batch]:
        for line, block in file.blocks(dialect.encoding, skip=filled[0][0] + has_header):
            texts = pa.array(block.split("\n")[:-1])
            columns = compute.extract_regex(texts, pattern).flatten()
            if (at := compute.index(compute.starts_with(columns[0], "#"), True).as_py()) >= 0:
                raise refusal(table, 0, line + at, "#", "starts a comment. Remove that line")
            yield [columns[n] for n in places], line + np.arange(len(texts))

    table = Table(file.origin, None, 2, batches, notes=notes)
    return table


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
