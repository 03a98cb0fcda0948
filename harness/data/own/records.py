"""Cuts delimited text into rows and cells.

Published files quote in three ways: a quote inside a quoted cell is doubled, or follows a
backslash, or quotes mean nothing at all. Arrow knows the first, and lets a stray quote swallow the
rows below it. So Arrow is given only lines that are plainly one row each, and every other record is
read here and written again in that form.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from pyarrow import csv

from harness.data.own.table import Batch
from harness.errors import InputError

_DOUBLE_COLON = "\x1f"  # stands in for it, since parsers take one character
_IN_PROSE = ",; "  # so a file with such a separator needs quotes, and a stray one is a fault
# The inside of a quoted cell, and an escape in it.
_DOUBLED = r'[^"]*+(?:""[^"]*+)*+', r'"(")'
_BACKSLASHED = r'[^"\\]*+(?:\\.[^"\\]*+)*+', r'\\(["\\])'


def tidy(text: str, separator: str) -> tuple[str, str]:
    """The text with one character between cells, and that character."""
    if separator == "::":
        return text.replace("::", _DOUBLE_COLON), _DOUBLE_COLON
    if separator == " ":
        text = text.replace("\t", " ")
        if any(padding in text for padding in ("  ", " \n", "\n ")) or text.startswith(" "):
            text = re.sub(r"(?m)^ +| +$| +(?= )", "", text)
    return text, separator


@dataclass(frozen=True)
class Grammar:
    origin: str
    separator: str
    quotes: bool | None  # as the sweep says. None: they quote a cell if that loses no row
    width: int = 0  # any, while the table's first rows are looked at
    numbered: tuple[int, ...] = ()  # the columns that have a digit in each of those rows

    @cached_property
    def _delimiter(self) -> str:
        return tidy("", self.separator)[1]

    @cached_property
    def _is_quoted(self) -> bool:
        return self.separator != "::" if self.quotes is None else self.quotes

    @cached_property
    def _styles(self) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
        mark = re.escape(self._delimiter)
        pad = " *" * (self.separator != " ")
        bare = rf'(?!{pad}")[^{mark}\n]*'
        lax = rf'(?!{pad}"[^"{mark}\n]*[{mark}\n])[^{mark}\n]*'  # also: "Heroes" (live)
        return [
            (re.compile(rf'(?s)(?:{pad}"({inside})"{pad}|({other}))([{mark}\n])'), re.compile(sign))
            for inside, sign, other in [(*_DOUBLED, bare), (*_BACKSLASHED, bare), (*_DOUBLED, lax)]
        ]

    @cached_property
    def _plain_rows(self) -> re.Pattern[str]:
        mark = re.escape(self._delimiter)
        cell = rf"[^{mark}\n]*+"
        if self._is_quoted:
            cell = rf'(?:"[^"\n]*+(?:""[^"\n]*+)*+"|(?! *"){cell})'
        return re.compile(rf"(?:{cell}(?:{mark}{cell}){{{self.width - 1}}}\n)*+")

    def _readings(self, text: str, start: int) -> Iterator[tuple[list[str], int]]:
        """The record's cells and its end, in each way of quoting that fits it, best first."""
        for cell, escape in self._styles if self._is_quoted else ():
            cells, at = [], start
            while found := cell.match(text, at):
                cells.append(found[2] if found[1] is None else escape.sub(r"\1", found[1]))
                at = found.end()
                if found[3] == "\n":
                    yield cells, at
                    break

    def _is_row(self, line: str) -> bool:
        cells = line.split(self._delimiter)
        return len(cells) == self.width and (
            self.separator not in _IN_PROSE
            or all(re.search(r'[\d"]|^$', cells[place]) for place in self.numbered)
        )

    def record(self, text: str, start: int, line: int) -> tuple[list[str], int]:
        """The cells of the record at `start` in tidy text, and its end."""
        stop = text.index("\n", start)
        literal = text[start:stop].split(self._delimiter), stop + 1
        fits = (found for found in self._readings(text, start) if self.width in (0, len(found[0])))
        fitting = next(fits, None)
        if fitting and (self.quotes or fitting[1] == stop + 1):
            return fitting
        may_be_stray = not self.quotes and self.separator not in _IN_PROSE
        if not self.width:
            goes_on = fitting and (not may_be_stray or len(fitting[0]) > len(literal[0]))
            return fitting if fitting and goes_on else literal
        if fitting:
            first, *inner, last = map(self._is_row, text[start : fitting[1] - 1].split("\n"))
            if self.numbered or may_be_stray:
                holds_rows = any(inner) or (first and last)
            else:  # with no numbers to go by, one line of prose may look like a row by chance
                holds_rows = all([first, *inner, last])
            if not holds_rows:
                return fitting
            if not (may_be_stray and first):
                raise InputError(
                    f"{self.origin}, line {line}: a quote opens a cell that takes in line "
                    f"{line + 1 + [*inner, last].index(True)}, which looks like a row. Set quotes: "
                    "false if quotes are ordinary characters here, or quotes: true if that is one "
                    "cell."
                )
        if len(literal[0]) == self.width and (may_be_stray or not self._is_quoted):
            return literal
        ragged = next(self._readings(text, start), None)
        if self._is_quoted and not ragged:
            raise InputError(
                f"{self.origin}, line {line}: a quote is not closed at the end of its cell. Close "
                "it, or set quotes: false if quotes are ordinary characters here."
            )
        return ragged or literal

    def batches(self, blocks: Iterator[tuple[int, str]], places: list[int]) -> Iterator[Batch]:
        """A record may run on into the next block, and no further."""
        tidied = ((line, tidy(block, self.separator)[0]) for line, block in blocks)
        taken = 0  # of this block, by the last record of the one before
        for (line, block), (_, ahead) in pairwise(chain(tidied, [(0, "")])):
            line, block = line + block.count("\n", 0, taken), block[taken:]
            columns, taken = None, 0
            if not (self._is_quoted and '"' in block):
                with suppress(pa.ArrowInvalid):
                    columns = self._parse(block, places)
                    lines = np.arange(line, line + len(columns[0]), dtype=np.int32)
            if columns is None:
                rows, lines, end = self._rewrite(block + ahead, len(block), line)
                taken = end - len(block)
                if not rows:
                    continue
                columns = self._parse(rows, places)
            yield columns, lines

    def _rewrite(self, text: str, stop: int, line: int) -> tuple[str, np.ndarray, int]:
        """The records that start before `stop`, the line of each, and the end of the last."""
        rows: list[str] = []
        lines: list[int] = []
        at = 0
        while at < stop:
            run = self._plain_rows.match(text, at, stop)
            if run and (end := run.end()) > at:
                rows.append(run[0])
                lines += range(line, line + run[0].count("\n"))
            else:
                cells, end = self.record(text, at, line)
                if any(map(str.strip, cells)):
                    self._check_width(cells, line)
                    if self._is_quoted:
                        cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
                    rows.append(self._delimiter.join(cells) + "\n")
                    lines.append(line)
            line, at = line + text.count("\n", at, end), end
        return "".join(rows), np.array(lines, np.int32), at

    def _check_width(self, cells: list[str], line: int) -> None:
        if len(cells) != self.width:
            raise other_width(self.origin, line, cells, self.width, self.separator)

    def _parse(self, rows: str, places: list[int]) -> list[pa.Array]:
        content, wanted = rows.encode(), list(map(str, places))
        table = csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(content) + 1,
                column_names=list(map(str, range(self.width))),
            ),
            csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char=self._is_quoted and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )
        return [column.combine_chunks() for column in table.columns]


def other_width(origin: str, line: int, cells: list[str], width: int, separator: str) -> InputError:
    advice = "Mend or remove that line"
    if len(cells) == 1 and re.fullmatch(r"\w+:", cells[0]):
        advice = "It heads a block, as in the Netflix Prize's files. Put its id on each row instead"
    elif len(cells) > 1 and all(re.fullmatch(r"\w*\d\w*", cell) for cell in cells):
        advice = "If each line is a user and then that user's items, set layout: lists"
    elif len(cells) > width:
        advice = "Put a cell that holds the separator in quotes"
    return InputError(
        f"{origin}, line {line}: expected {width} columns separated by {separator!r}, and found "
        f"{len(cells)}. {advice}."
    )
