"""Delimited text. Its first lines give the separator and the header, and Arrow reads the rest."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from harness.config.datasets import Dialect
from harness.data.own.table import IsHeader, Table
from harness.errors import InputError

_SEPARATORS = ("::", "\t", ";", ",", "|", " ")
_DOUBLE_COLON = "\x1f"  # stands in for it, since parsers take one character
_TITLE_ROWS = 6
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1 << 20


@dataclass(frozen=True)
class _Row:
    start: int  # the number of lines before it
    stop: int
    cells: list[str]


def read_separated(text: str, origin: str, dialect: Dialect, is_header: IsHeader) -> Table:
    head = "\n".join(text[:_SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    marks = (dialect.separator,) if dialect.separator else _SEPARATORS
    samples = {mark: _sample(head, mark) for mark in marks}
    if not all(samples.values()) and not head.strip(" \n\t,;|"):
        raise InputError(f"{origin} has no rows.")
    recognised = (
        (mark, n)
        for mark, rows in samples.items()
        for n, row in enumerate(rows)
        if dialect.header is not False and len(row.cells) > 1 and is_header(row.cells)
    )
    notes = []
    if found := next(recognised, None):
        (separator, top), has_header = found, True
    else:
        separator, top = _by_shape(samples, origin)
        has_header = bool(dialect.header)
        if dialect.header is None and _reads_as_names(samples[separator][top:]):
            has_header = True
            notes.append("its first row is taken as a header (header: false would keep it)")
        elif dialect.header is None:
            _refuse_late_header(samples[separator][top:], origin)
    first, *below = samples[separator][top:]
    if top:
        notes.append(f"the table starts at line {first.start + 1}, and what is above is skipped")

    width = len(first.cells)
    if has_header and below:  # a separator may end the header alone, or the rows alone
        narrow, wide = sorted([first.cells, below[0].cells], key=len)
        width = width if any(wide[len(narrow) :]) else len(below[0].cells)
    header = (first.cells + [""] * width)[:width] if has_header else None
    skipped = first.stop if has_header else first.start
    table, lines = _parse(text, origin, separator, width, skipped)
    return Table(origin, header, width, table.column, lines, separator=separator, notes=notes)


def _tidy(text: str, separator: str) -> tuple[str, str, str | None]:
    """The text as a parser can take it, with its delimiter and its quote, if it has one."""
    if separator == "::":
        return text.replace("::", _DOUBLE_COLON), _DOUBLE_COLON, None
    if separator != " ":
        return text.replace(f'{separator} "', f'{separator}"'), separator, '"'
    if any(padding in text for padding in ("  ", " \n", "\n ")) or text != text.strip(" "):
        text = re.sub(r"(?m)^ +| +$| +(?= )", "", text)
    return text, " ", '"'


def _sample(head: str, separator: str) -> list[_Row]:
    """The rows that are not empty."""
    head, delimiter, quote = _tidy(head, separator)
    reader, start, rows = csv.reader(io.StringIO(head), delimiter=delimiter, quotechar=quote), 0, []
    with suppress(csv.Error):  # a cell too long for a sample
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(start, reader.line_num, cells))
            start = reader.line_num
    return rows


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
        for n, row in enumerate(samples[separator]):
            if len(row.cells) >= shapes[separator][1] and sum(map(bool, row.cells)) > 1:
                return separator, n
    raise InputError(
        f"{origin} does not start with rows of two or more columns. If it has an unusual "
        'separator, name it in the sweep, such as separator: "^".'
    )


def _reads_as_names(rows: list[_Row]) -> bool:
    """Whether the first row has no digit, above a column in which every cell has one."""
    first, *rest = ([any(map(str.isdigit, cell)) for cell in row.cells] for row in rows)
    return not any(first) and any(map(all, zip(*rest, strict=False)))


def _refuse_late_header(rows: list[_Row], origin: str) -> None:
    """A title as wide as the table cannot be told from a row."""
    for n in range(1, min(len(rows), _TITLE_ROWS)):
        if _reads_as_names(rows[n:]):
            raise InputError(
                f"{origin}, line {rows[n].start + 1}: {rows[n].cells[:30]} looks like a header "
                "below a title. Give the columns by name, or set header: false if it is a row."
            )


def _parse(
    text: str, origin: str, separator: str, width: int, skipped: int
) -> tuple[pa.Table, np.ndarray]:
    """The rows below the first `skipped` lines, and the line on which each starts."""
    text, delimiter, quote = _tidy(text, separator)
    offset = 0
    for _ in range(skipped):
        offset = text.find("\n", offset) + 1 or len(text)
    body = pa.py_buffer(text.encode()).slice(len(text[:offset].encode()))
    if not body.size:
        raise InputError(f"{origin} has no rows below its header.")
    blank: list[int] = []
    ragged: list[tuple[int, int]] = []

    def on_other_width(row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append((row.number, row.actual_columns))
            return "error"
        blank.append(row.number - 1)
        return "skip"

    def starts(count: int) -> np.ndarray:
        return _starts(text[offset:], origin, delimiter, skipped, count)

    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(use_threads=False, block_size=1 << 24, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{origin} cannot be read: is a quote left open? ({error})") from None
        number, count = ragged[0]
        line = starts(number)[-1] if quote and quote in text else skipped + number
        raise InputError(
            f"{origin}, line {line}: expected {width} columns separated by {separator!r}, and "
            f"found {count}. Put a cell that holds the separator in quotes, and leave out comments."
        ) from None
    count = len(table) + len(blank)
    if count == text.count("\n", offset) + (not text.endswith("\n")):
        lines = np.arange(skipped + 1, skipped + 1 + count, dtype=np.int32)
    else:
        lines = starts(count)
    return table, np.delete(lines, blank)


def _starts(body: str, origin: str, delimiter: str, skipped: int, count: int) -> np.ndarray:
    """The first line of each of `count` rows, where quoted cells may hold line breaks.

    Unlike Arrow, this parser is strict, so a quote left open cannot swallow the rows below it.
    """
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, strict=True)
    lines = np.empty(count, np.int32)
    for row in range(count):
        lines[row] = skipped + reader.line_num + 1
        try:
            next(reader, None)
        except csv.Error:
            raise InputError(
                f"{origin}, line {lines[row]}: a quote is not closed at the end of its cell. Write "
                'a quote inside a quoted cell as "".'
            ) from None
    return lines
