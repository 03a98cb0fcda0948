"""The rivals of a given split's test items, in the layout of He et al. (2017)."""

import re
from unicodedata import normalize

import pandas as pd

from harness.data.own.files import decode
from harness.data.sources import File
from harness.errors import InputError


def read_negatives(
    file: File, encoding: str | None, test: pd.DataFrame, items: set[str]
) -> dict[tuple[str, str], list[str]]:
    """Each line is `(user,item)` and then that item's rivals. Every row of `test` needs one."""
    found = {}
    for number, line in enumerate(normalize("NFC", decode(file, encoding)).split("\n"), start=1):
        if not line.strip():
            continue
        where = f"{file.origin}, line {number}"
        parts = re.fullmatch(r'\s*"?\(\s*([^,]+?)\s*,\s*([^,]+?)\s*\)"?(.*)', line)
        rivals = re.findall(r'[^\s,;"]+', parts[3]) if parts else []
        if not parts or not rivals:
            raise InputError(f"{where}: expected (user,item) and then that item's negatives.")
        if unknown := [name for name in rivals if name not in items]:
            raise InputError(
                f"{where}: item {unknown[0]} is in neither the train nor the test file."
            )
        if (parts[1], parts[2]) in found:
            raise InputError(f"{where}: ({parts[1]},{parts[2]}) has a line already.")
        found[parts[1], parts[2]] = rivals
    for user, item in zip(test["user"], test["item"], strict=True):
        if (user, item) not in found:
            raise InputError(
                f"{file.origin} has no line for ({user},{item}), which is a test row. Check the "
                "files, and the sweep's columns."
            )
    return found
