"""Delimited text. Its first lines give the separator and the header."""

import re
from collections import Counter
from dataclasses import dataclass

from harness.config.datasets import Dialect
from harness.data.files import File
from harness.data.own.records import Grammar, other_width, tidy
from harness.data.own.table import HEADER_NOTE, IsHeader, Layout, Table
from harness.data.own.values import number_pattern
from harness.errors import InputError

_SEPARATORS = ("::", "\t", ";", ",", "|", " ")
_TITLE_ROWS = 6
_TOKEN = re.compile(r"-?[\w.]*\d[\w.]*")  # a number, or an id with a digit


@dataclass(frozen=True)
class _Row:
    start: int  # the number of lines before it
    stop: int
    cells: list[str]


def read_separated(
    file: File, head: str, dialect: Dialect, is_header: IsHeader, layout: Layout | None
) -> Table:
    origin, notes = file.origin, []
    if not head.strip(" \n\t,;|"):
        raise InputError(f"{origin} has no rows.")
    marks = (dialect.separator,) if dialect.separator else _SEPARATORS
    samples = {mark: _sample(head, Grammar(origin, mark, dialect.quotes)) for mark in marks}
    recognised = (
        (mark, n)
        for mark, rows in samples.items()
        for n, row in enumerate(rows)
        if dialect.header is not False and len(row.cells) > 1 and is_header(row.cells)
    )
    if found := next(recognised, None):
        (separator, top), has_header = found, True
    else:
        if layout == "rows" and len(samples) > 1 and _mixes_blanks(samples["\t"], samples[" "]):
            del samples["\t"]
        separator, top = _by_shape(samples, origin)
        has_header = bool(dialect.header)
        if dialect.header is None:
            rows = samples[separator][top:]
            if _reads_as_names(rows) or (layout and _is_numbering(rows, origin, separator)):
                has_header = True
                notes.append(HEADER_NOTE)
            else:
                _refuse_late_header(rows, origin)
    first, *below = samples[separator][top:]
    if top:
        notes.append(f"the table starts at line {first.start + 1}, and what is above is skipped")

    width = len(first.cells)
    if has_header and below:  # a separator may end the header alone, or the rows alone
        narrow, wide = sorted([first.cells, below[0].cells], key=len)
        width = width if any(wide[len(narrow) :]) else len(below[0].cells)
    header = (first.cells + [""] * width)[:width] if has_header else None
    body = [row.cells for row in [first, *below][has_header:] if len(row.cells) == width]
    columns = enumerate(zip(*body, strict=True))
    numbered = tuple(
        n for n, cells in columns if all(map(_has_digit, cells)) and "\n" not in "".join(cells)
    )
    grammar = Grammar(origin, separator, dialect.quotes, width, numbered)
    skip = first.stop if has_header else first.start
    return Table(
        origin,
        header,
        width,
        lambda places: grammar.batches(file.blocks(dialect.encoding, skip), places),
        separator=separator,
        notes=notes,
    )


def _has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None


def _sample(head: str, grammar: Grammar) -> list[_Row]:
    """The rows that are not empty."""
    head, rows, at, line = tidy(head, grammar.separator)[0], [], 0, 0
    while at < len(head):
        cells, end = grammar.record(head, at, line + 1)
        stop = line + head.count("\n", at, end)
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(_Row(line, stop, cells))
        at, line = end, stop
    return rows


def _mixes_blanks(by_tabs: list[_Row], by_blanks: list[_Row]) -> bool:
    """Whether spaces separate columns as tabs do: either gives every row the same plain tokens."""
    spaced = [cell for row in by_tabs for cell in row.cells if " " in cell]
    return (
        len({len(row.cells) for row in by_blanks}) == 1
        and all(_TOKEN.fullmatch(cell) for row in by_blanks[1:] for cell in row.cells)
        and not all(re.match(f"{number_pattern('.')}|{number_pattern(',')}", c) for c in spaced)
    )


def _by_shape(samples: dict[str, list[_Row]], origin: str) -> tuple[str, int]:
    """The separator that gives the most rows one width, and the first row below any title."""
    shapes = {}
    for mark, rows in samples.items():
        if widths := Counter(len(row.cells) for row in rows if len(row.cells) > 1):
            width, count = widths.most_common(1)[0]
            share = count / len(rows)
            # Spaces also occur inside cells, so they come last.
            shapes[mark] = (share >= 0.5 and mark != " ", share), width
    if shapes:
        separator = max(shapes, key=lambda mark: shapes[mark][0])
        width = shapes[separator][1]
        for n, row in enumerate(samples[separator]):
            filled = list(filter(None, row.cells))
            is_title = not all(_TOKEN.fullmatch(cell.removesuffix(":")) for cell in filled)
            if len(row.cells) >= width and (len(filled) > 1 or not is_title):
                return separator, n
            if not is_title:
                raise other_width(origin, row.start + 1, row.cells, width, separator)
    raise InputError(
        f"{origin} does not start with rows of two or more columns. If it has an unusual "
        'separator, name it in the sweep, such as separator: "^".'
    )


def _reads_as_names(rows: list[_Row]) -> bool:
    """Whether the first row has no digit, above a column in which every cell has one."""
    first, *rest = (list(map(_has_digit, row.cells)) for row in rows)
    return not any(first) and any(map(all, zip(*rest, strict=False)))


def _is_numbering(rows: list[_Row], origin: str, separator: str) -> bool:
    """Whether the first row is 0,1,2, as pandas writes for columns that have no names."""
    first, *rest = (row.cells for row in rows)
    names = first[1:] if first[0] == "" else first  # the index has no name
    if names != list(map(str, range(len(names)))):
        return False
    if names == first and any(row[0] == "0" or row[1:2] == ["1"] for row in rest[:1]):
        if separator in (" ", "::"):  # a sorted list of pairs, and none that pandas wrote
            return False
        raise InputError(
            f"{origin}, line {rows[0].start + 1}: {first} may number the columns, or be a row. Set "
            "header: true or header: false."
        )
    return True


def _refuse_late_header(rows: list[_Row], origin: str) -> None:
    """A title as wide as the table cannot be told from a row."""
    for n in range(1, min(len(rows), _TITLE_ROWS)):
        if _reads_as_names(rows[n:]):
            raise InputError(
                f"{origin}, line {rows[n].start + 1}: {rows[n].cells[:30]} looks like a header "
                "below a title. Give the columns by name, or set header: false if it is a row."
            )
