"""Blocks as Markdown, and numbers as CSV. In both, a user's text stays text."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from harness.reports.document import MARK, Cell, Table, Text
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
    text = f"**{_escape(cell.text)}**" if cell.best else _escape(cell.text)
    return text + f" ± {cell.margin}" * bool(cell.margin) + f" {MARK}" * cell.marked


def _table(table: Table) -> str:
    rule = ["---" if n < table.text_columns else "---:" for n in range(len(table.header))]
    rows = [map(_escape, table.header), rule, *(map(_cell, row) for row in table.rows)]
    return "\n".join([_escape(table.caption), "", *(f"| {' | '.join(row)} |" for row in rows)])


def _text(block: Text) -> str:
    if block.kind == "code":
        return "\n".join(f"    {line}" for line in block.text.splitlines())
    opening = {"section": "# ", "subsection": "## ", "item": "- ", "notice": "> "}
    lead = f"**{_escape(block.lead)}** " * bool(block.lead)
    return opening.get(block.kind, "") + lead + _escape(block.text)


def markdown(blocks: Iterable[Text | Table]) -> str:
    return "\n\n".join(_table(b) if isinstance(b, Table) else _text(b) for b in blocks) + "\n"
