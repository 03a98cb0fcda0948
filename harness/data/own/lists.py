"""`layout: lists`, in which a line, or a cell, holds all of a user's items."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from harness.data.own.table import MEMBER_END, Column

_MARKS = (MEMBER_END, ",", ";", "|", "\t", " ")
_AROUND = "[]()'\" \t"  # a list that Python has written as text: ['a', 'b']
USER_AND_REST = r"^\s*(?P<user>[^\s,;|:]*)[\s,;|:]*(?P<rest>.*)$"


def is_line_a_user(lines: list[str]) -> bool:
    """Whether each line is a user and then items with one kind of mark between them.

    Two kinds, or quotes, mean that some marks separate columns, and the others a cell's members.
    """
    rests = "".join(re.sub(USER_AND_REST, r"\2", line).strip() for line in lines)
    marks = set(re.findall(r'[,;|\t "]', re.sub(r" *([,;|\t]) *", r"\1", rests)))
    return len(marks) < 2 and '"' not in marks


def one_row_an_item(columns: dict[str, Column]) -> dict[str, Column]:
    """Any rating and time are lists too, with a member for each item."""
    lists = {role: _members(column) for role, column in columns.items() if role != "user"}
    rows = lists["item"][1]
    count = len(columns["item"].lines)
    for role, (_, others) in lists.items():
        columns[role].refuse(
            np.bincount(others, minlength=count) != np.bincount(rows, minlength=count),
            f"does not have one {role} for each item",
        )
    cells = {role: members for role, (members, _) in lists.items()}
    cells["user"] = columns["user"].cells.take(rows)
    lines = columns["user"].lines[rows]
    return {role: replace(old, cells=cells[role], lines=lines) for role, old in columns.items()}


def _members(column: Column) -> tuple[pa.ChunkedArray, np.ndarray]:
    """The members of all the cells, and the row of each."""
    cells = column.cells
    found = (mark for mark in _MARKS if compute.any(compute.match_substring(cells, mark)).as_py())
    lists = compute.split_pattern(cells, next(found, ","))
    members = compute.utf8_trim(compute.list_flatten(lists), _AROUND)
    filled = compute.not_equal(members, "")
    return members.filter(filled), compute.list_parent_indices(lists).filter(filled).to_numpy()
