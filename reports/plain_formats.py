"""Blocks as Markdown, and numbers as CSV. In both, a user's text stays text."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import pandas as pd

from harness.reports.document import Band, Cell, PaperTable, Table, Text
from harness.reports.wording import one_line


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. An apostrophe stops that."""
    risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if risky else value


def csv(data: pd.DataFrame) -> str:
    # With this line ending, text that holds a carriage return is quoted too.
    return data.map(_inert).rename(columns=_inert).to_csv(index=False, lineterminator="\r\n")


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#$&~])", r"\\\1", one_line(text))


def _cell(cell: Cell) -> str:
    text = _escape(cell.text)
    text = f"**{text}**" if cell.bold else f"<u>{text}</u>" if cell.underlined else text
    return " ".join(filter(None, [text, cell.aside, cell.mark]))


def _grid(header: list[str], rows: list[list[Cell]], text_columns: int) -> str:
    rule = ["---" if n < text_columns else "---:" for n in range(len(header))]
    lines = [map(_escape, header), rule, *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _band(band: Band) -> str:
    """Markdown has no cell over several columns, so each column repeats the title above it."""
    above = ["", *(f"{title}: " for title, width in band.spans for _ in range(width))]
    header = [a + b for a, b in zip_longest(above, band.header, fillvalue="")]
    return _grid(header, band.rows + band.footer, 1)


def _text(block: Text) -> str:
    if block.kind == "code":
        return "\n".join(f"    {line}" for line in block.text.splitlines())
    opening = {"section": "# ", "subsection": "## ", "item": "- ", "notice": "> "}
    lead = f"**{_escape(block.lead)}** " * bool(block.lead)
    return opening.get(block.kind, "") + lead + _escape(block.text)


def _paragraphs(block: Text | Table | PaperTable) -> list[str]:
    match block:
        case Table():
            return [_escape(block.caption), _grid(block.header, block.rows, block.text_columns)]
        case PaperTable():
            return [_escape(block.caption), *map(_band, block.bands)]
        case Text():
            return [_text(block)]


def markdown(blocks: Iterable[Text | Table | PaperTable]) -> str:
    return "\n\n".join(text for block in blocks for text in _paragraphs(block)) + "\n"
