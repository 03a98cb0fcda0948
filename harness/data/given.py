"""A split that the user brings: a train file, a test file, and perhaps the test items' rivals."""

import re

import pandas as pd

from harness.config.datasets import Columns
from harness.data.dataset import Tables
from harness.data.delimited import decode, read_interactions
from harness.data.sources import File
from harness.errors import InputError


def read(files: dict[str, File], columns: Columns | None) -> Tables:
    # A negatives file declares He et al.'s layout, and its pairs are checked against the test file.
    headless = Columns(user=0, item=1) if "negatives" in files else None
    train, test = (read_interactions(files[role], columns, headless) for role in ("train", "test"))
    both = pd.concat([train.assign(test=False), test.assign(test=True)], join="inner")

    notes, negatives = [], None
    pairs = ["user", "item"]
    if shared := len(test[pairs].drop_duplicates().merge(train[pairs].drop_duplicates())):
        notes.append(f"{shared:,} test pairs are also in the train file, and are not tested")
    if "negatives" in files:
        negatives = _read_negatives(files["negatives"], set(both["item"].unique()))
        for user, item in zip(test["user"], test["item"], strict=True):
            if (user, item) not in negatives:
                raise InputError(
                    f"{files['negatives'].origin} has no line for ({user},{item}), which is in "
                    f"{files['test'].origin}. Check the files, and the sweep's columns."
                )
        if own := sum(item in rivals for (_, item), rivals in negatives.items()):
            notes.append(f"{own:,} test items are among their own negatives, and are dropped there")
    return Tables(both, notes=tuple(notes), negatives=negatives)


def _read_negatives(file: File, items: set[str]) -> dict[tuple[str, str], list[str]]:
    """Each line is `(user,item)` and then that item's rivals."""
    found = {}
    for number, line in enumerate(decode(file).splitlines(), start=1):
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
    return found
