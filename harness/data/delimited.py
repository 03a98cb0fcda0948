"""Reads a user's table of interactions from delimited text."""

import io
import re

import numpy as np
import pandas as pd

from harness.config.datasets import Columns
from harness.data.sources import File
from harness.errors import InputError

_SEPARATORS = ("::", "\t", ";", "|", ",", " ")
_USUAL_NAMES = {
    "user": {"user", "userid", "uid"},
    "item": {"item", "itemid", "iid", "movie", "movieid"},
    "rating": {"rating"},
    "time": {"time", "timestamp"},
}


def decode(file: File) -> str:
    try:
        return file.content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = file.content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file.origin}, line {line}: not UTF-8. Save it as UTF-8 text.") from None


def read_interactions(
    file: File, columns: Columns | None, headless: Columns | None
) -> pd.DataFrame:
    """User and item as text, and any rating and time. `headless` is for a file with no header."""
    cells = _read_cells(file)
    header = [_plain(name) for name in cells.iloc[0]]
    usual = {
        role: header.index(name)
        for role, names in _USUAL_NAMES.items()
        for name in names & {*header}
    }
    has_header = usual.keys() >= {"user", "item"}
    wanted = columns or (Columns.model_validate(usual) if has_header else headless)
    if wanted is None:
        raise InputError(
            f"{file.origin}, line {cells.index[0]}: not a header with user and item. Name the "
            "columns in the sweep, or give their positions: columns: {user: 0, item: 1, rating: 2}."
        )
    places = {}
    for role, column in wanted.model_dump(exclude_none=True).items():
        has_header |= isinstance(column, str)
        if isinstance(column, str) and header.count(_plain(column)) == 1:
            places[role] = header.index(_plain(column))
        elif isinstance(column, int) and column < len(header):
            places[role] = column
        else:
            raise InputError(
                f"{file.origin}, line {cells.index[0]}: expected one column {column!r} for the "
                f"{role}, and found {list(cells.iloc[0])[:8]}. Any title must go."
            )
    if (rows := cells.iloc[int(has_header) :]).empty:
        raise InputError(f"{file.origin} has no rows below its header.")
    return pd.DataFrame({role: _convert(file, role, rows[place]) for role, place in places.items()})


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _read_cells(file: File) -> pd.DataFrame:
    """Every cell as text, indexed by line, without the empty rows."""
    text = decode(file).rstrip()
    body = text.lstrip()
    first = re.split(r"[\r\n]", body[:10_000], maxsplit=1)[0]
    separator = next((candidate for candidate in _SEPARATORS if candidate in first), None)
    if separator is None:
        raise InputError(
            f"{file.origin}: its first line, {first[:60]!r}, is not a row of columns. It must "
            "be delimited UTF-8 text that starts with its header or its first row."
        )
    skipped = text.count("\n", 0, len(text) - len(body))
    try:
        cells = pd.read_csv(
            io.StringIO(body.replace("::", "\t") if separator == "::" else body),
            sep={"::": "\t", " ": r"\s+"}.get(separator, separator),
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
        )
    except ValueError as error:
        reason = str(error).strip().rpartition("error: ")[2]
        raise InputError(
            f"{file.origin}: {reason}. Rows must all have the same columns, with no title above."
        ) from None
    cells = cells.apply(lambda column: column.str.strip()).set_axis(cells.index + 1 + skipped)
    if (cells := cells[(cells != "").any(axis=1)]).empty:
        raise InputError(f"{file.origin} has no rows.")
    return cells


def _convert(file: File, role: str, column: pd.Series) -> pd.Series:
    if role == "rating":
        values, expected = pd.to_numeric(column, errors="coerce"), "a number, with a decimal point"
        good = np.isfinite(values)
    elif role == "time":
        values, expected = column, "a whole number, such as Unix time"
        good = column.str.fullmatch(r"-?[0-9]{1,18}")
    else:
        values, expected, good = column, "an id", column != ""
    if not good.all():
        line = good.idxmin()
        raise InputError(
            f"{file.origin}, line {line}, column {column.name}: the {role} should be {expected}, "
            f"not {column[line]!r}."
        )
    return values.astype("int64") if role == "time" else values
