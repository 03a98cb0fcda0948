"""The negatives of a given split's test items, as He et al. (2017) or Elliot write them."""

import re
from unicodedata import normalize

import pandas as pd

from harness.data.files import File
from harness.errors import InputError

_LINE = re.compile(r"""\"?\(\s*'?([^,]+?)'?\s*,\s*'?([^,]*?)'?\s*\)"?(.*)""")


def read_negatives(
    file: File, encoding: str | None, test: pd.DataFrame, items: set[str]
) -> dict[tuple[str, str], list[str]]:
    """Those of each row of `test`. A line starts with `(user,item)`, or `(user,)` for any item."""
    listed = {}
    for number, line in file.lines(encoding):
        where, parts = f"{file.origin}, line {number}", _LINE.fullmatch(normalize("NFC", line))
        negatives = re.findall(r'[^\s,;"]+', parts[3]) if parts else []
        if not parts or not negatives:
            raise InputError(f"{where}: expected (user,item) or (user,), and then the negatives.")
        if unknown := [name for name in negatives if name not in items]:
            raise InputError(f"{where}: item {unknown[0]} is in none of the split's files.")
        if (parts[1], parts[2]) in listed:
            raise InputError(f"{where}: ({parts[1]},{parts[2]}) has a line already.")
        listed[parts[1], parts[2]] = negatives
    found = {}
    for user, item in zip(test["user"], test["item"], strict=True):
        if not (negatives := listed.get((user, item)) or listed.get((user, ""), [])):
            raise InputError(
                f"{file.origin} has no line for ({user},{item}), which is a test row. Check the "
                "files, and the sweep's columns."
            )
        found[user, item] = negatives
    return found
