"""Turns a column of text into ids or numbers, or names the first cell that is not one."""

import re
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from harness.data.own.table import Column

MISSING = ("", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n")
"""In lower case. Where a number or a time is due, `na`, `none`, `-` and `?` are missing too."""

_ROUNDED = r"^\d(?:[.,]\d{1,5})?E\+\d\d$"
_LARGEST = 1e30  # well within float32


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return compute.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def is_missing(column: Column) -> np.ndarray:
    """For a column of numbers or times."""
    spellings = pa.array([*MISSING, "na", "none", "-", "?"])
    return compute.is_in(compute.ascii_lower(column.cells), spellings).to_numpy()


def refuse_rounded(column: Column, values: pa.Array, codes: np.ndarray) -> None:
    column.refuse(
        matches(values, _ROUNDED)[codes],
        "has lost digits in a spreadsheet. Export it again, with this column formatted as text",
    )


def ids(column: Column) -> pd.Categorical:
    """Opaque text, except that the two Unicode spellings of an accented letter are one."""
    values, codes = column.distinct()
    refuse_rounded(column, values, codes)
    merged, names = pd.factorize(pd.Index([normalize("NFC", v) for v in values.to_pylist()]))
    return pd.Categorical.from_codes(merged.astype(np.int32)[codes], names)


def number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), f"[{',' if decimal == '.' else '.'} '\u00a0\u202f]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"^[-+−]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def numbers(column: Column, decimal: str | None) -> np.ndarray:
    """The whole column has one decimal mark. Where either would do, the sweep must name it."""
    values, codes = column.distinct()
    marks = [decimal] if decimal and column.table.separator else [".", ","]
    good = {mark: matches(values, number_pattern(mark))[codes] for mark in marks}
    mark = max(marks, key=lambda mark: good[mark].sum())
    column.refuse(~good[mark], f"is not a number with {mark!r} as its decimal mark")
    if len(marks) > 1 and all(mask.all() for mask in good.values()):
        # Semicolons come from the countries in which a point groups thousands.
        doubtful = "[.,]" if column.table.separator == ";" else ","
        column.refuse(
            matches(values, doubtful)[codes],
            'may have a decimal mark or a thousands separator. Set decimal: "." or decimal: ","',
        )
    bare = compute.replace_substring(values, "−", "-")
    bare = compute.replace_substring_regex(bare, rf"^\+|[^-+0-9eE{mark}]", "")
    found = compute.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()[codes]
    column.refuse(np.abs(found) > _LARGEST, "is too large")
    return found
