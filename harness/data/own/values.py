"""Turns a column of text into ids or numbers, or names the first cell that is not one."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from harness.data.own.table import MEMBER_END, Column
from harness.errors import InputError

MISSING = ("", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n")
NO_NUMBER = (*MISSING, "na", "none", "?")  # where a number or a time is due. So are dashes

# By a spreadsheet, or by a program that took a long id for a float.
_ROUNDED = r"^\d(?:[.,]\d{1,5})?E\+\d\d$"
_AS_FLOAT = r"^\d\.\d+e\+(?:1[6-9]|[2-9]\d)$"
_RESPELLED = {
    r"^(\d+)\.0+$": "pandas writes whole numbers so in a column that has a gap",
    r"^0+(\d+)$": "spreadsheets drop leading zeros",
}
_LARGEST = 1e30  # well within float32


def is_missing(column: Column, words: Iterable[str], dashes: bool = False) -> np.ndarray:
    """In any case, and a whole number with or without its `.0`."""
    forms = [re.escape(word) + r"(?:[.,]0+)?" * word.lstrip("-").isdecimal() for word in words]
    forms += [r"[\p{Pd}−]+"] * dashes
    return column.matches("(?i)^(?:{})$".format("|".join(forms).replace("\\ ", " ")))


def no_number(column: Column, words: Iterable[str]) -> np.ndarray:
    return is_missing(column, [*NO_NUMBER, *words], dashes=True)


def no_id(column: Column) -> np.ndarray:
    """`null` may be someone's name, unless all the other ids are numbers."""
    spelled = is_missing(column, NO_NUMBER)
    if spelled.any() and not (spelled | column.matches(r"^\d+(?:\.0+)?$")).all():
        return column.equals("")
    return spelled


def refuse_rounded(column: Column, pattern: str = _ROUNDED) -> None:
    column.refuse(
        column.matches(pattern),
        "has lost digits as a number. Export it again, with this column as text",
    )


def ids(column: Column) -> pd.Categorical:
    """Opaque text, except that the two Unicode spellings of an accented letter are one."""
    column = column.distinct()
    refuse_rounded(column, f"{_ROUNDED}|{_AS_FLOAT}")
    column.refuse(
        column.matches(r"^-\d+\.\d*[1-9]"),
        "is a measurement, and no id. A matrix with a column for each item has no reader: save "
        "it with a row for each rating",
    )
    column.refuse(column.matches(MEMBER_END), "is a list. For lists of items, set layout: lists")
    merged, names = pd.factorize(pd.Index([normalize("NFC", v) for v in column.values.to_pylist()]))
    pattern, cause = next(iter(_RESPELLED.items()))
    bare = names.str.replace(pattern, r"\1", regex=True)
    column.refuse(
        ((bare != names) & bare.isin(names))[merged][column.codes],
        f"is also written without its decimals ({cause}). Write each id in one way",
    )
    return pd.Categorical.from_codes(merged.astype(np.int32)[column.codes], names)


def refuse_respelled(side: str, tables: dict[str, pd.Index]) -> None:
    """Ids are text, so two tables that write the same numbers in two ways would not meet."""
    for (key, own), (other_key, other) in permutations(tables.items(), 2):
        for pattern, cause in _RESPELLED.items():
            spelled = own[own.str.match(pattern)]
            bare = spelled.str.replace(pattern, r"\1", regex=True)
            lost = bare.isin(other) & ~bare.isin(own)
            if lost.any() and not other.str.match(pattern).any():
                raise InputError(
                    f"The {side} {spelled[lost][0]!r} of {key} is written {bare[lost][0]!r} in "
                    f"{other_key} ({cause}). Ids are text: write them in one way in both."
                )


def number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), f"[{',' if decimal == '.' else '.'} '\u00a0\u202f]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"^[-+−]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def numbers(column: Column, decimal: str | None) -> np.ndarray:
    """The whole column has one decimal mark. Where either would do, the sweep must name it."""
    signs = compute.extract_regex(column.values, r"(?P<sign>\p{Sc})").drop_null()
    if len(signs):  # one currency's, since two cannot be compared
        sign = rf" ?{re.escape(signs[0]['sign'].as_py())} ?"
        column = replace(column, values=compute.replace_substring_regex(column.values, sign, ""))
    marks = [decimal] if decimal and column.table.separator else [".", ","]
    good = {mark: column.matches(number_pattern(mark)) for mark in marks}
    mark = max(marks, key=lambda mark: good[mark].sum())
    column.refuse(
        ~good[mark],
        f"is not a number with {mark!r} as its decimal mark. If it means that the value is "
        "unknown, list it under the table's key missing",
    )
    if len(marks) > 1 and all(mask.all() for mask in good.values()):
        # Semicolons come from the countries in which a point groups thousands.
        column.refuse(
            column.matches("[.,]" if column.table.separator == ";" else ","),
            'may have a decimal mark or a thousands separator. Set decimal: "." or decimal: ","',
        )
    bare = compute.replace_substring(column.values, "−", "-")
    bare = compute.replace_substring_regex(bare, rf"^\+|[^-+0-9eE{mark}]", "")
    found = compute.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    column.refuse((np.abs(found) > _LARGEST)[column.codes], "is too large")
    return found[column.codes]
