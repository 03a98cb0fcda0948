"""Puts a user's interactions, or given split, together with their attribute tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import union_categoricals

from harness.config.datasets import PARTS, DatasetEntry
from harness.data.dataset import Attributes, Tables
from harness.data.files import File
from harness.data.own.attributes import AttributeReader
from harness.data.own.interactions import read_interactions
from harness.data.own.negatives import read_negatives
from harness.data.own.values import refuse_respelled

_INHERITED = ("encoding", "decimal", "missing")


def read_tables(entry: DatasetEntry, sources: Mapping[str, File | pd.DataFrame]) -> Tables:
    """`sources` has the content of each of `entry.inputs`."""
    readers = {}
    for side, spec in ("user", entry.users), ("item", entry.items):
        if spec:
            shared = {key: getattr(spec, key) or getattr(entry, key) for key in _INHERITED}
            spec = spec.model_copy(update=shared)
            readers[side] = AttributeReader.open(sources[f"{side}s"], side, spec)
    keyed_by = {side: reader.id_name for side, reader in readers.items()}
    keys = [key for key in ("interactions", *PARTS) if key in sources]
    read = {key: read_interactions(sources[key], key, entry, keyed_by) for key in keys}
    pa.default_memory_pool().release_unused()  # the cells' text, before NumPy needs the room
    notes = [note for part in read.values() for note in part.notes]
    scale, negatives = max(part.time_scale for part in read.values()), None
    if "interactions" in read:
        rows = read["interactions"].interactions
    else:
        rows = _join(read, scale, notes)
        test = rows[rows["test"]]
        if isinstance(file := sources.get("negatives"), File):
            negatives = read_negatives(file, entry.encoding, test, set(rows["item"].cat.categories))
            if own := sum(item in rivals for (_, item), rivals in negatives.items()):
                notes.append(
                    f"{own:,} test items are among their own negatives, and are dropped there"
                )
    if entry.order == "file":
        rows["time"] = np.arange(len(rows))

    sides = {"user": Attributes(), "item": Attributes()}
    for side, reader in readers.items():
        sides[side], more = reader.read(rows[side].cat.categories)
        notes += more
    return Tables(rows, sides["user"], sides["item"], tuple(notes), negatives, scale)


def _join(read: dict[str, Tables], scale: int, notes: list[str]) -> pd.DataFrame:
    """The rows of a given split, earliest part first, with a mask for each later part."""
    parts = {key: part.interactions for key, part in read.items()}
    for side in "user", "item":
        refuse_respelled(side, {key: part[side].cat.categories for key, part in parts.items()})
        names = union_categoricals([part[side] for part in parts.values()]).categories
        for part in parts.values():
            part[side] = part[side].cat.set_categories(names)
    for key, part in parts.items():
        if "time" in part:
            part["time"] *= scale // read[key].time_scale
    rows = pd.concat(parts.values(), join="inner", ignore_index=True)
    if partial := sorted({str(name) for part in parts.values() for name in part} - {*rows}):
        notes.append(f"not all of the split's files have {' and '.join(partial)}: it is not used")
    place = np.repeat(np.arange(len(parts)), list(map(len, parts.values())))
    pairs = rows[["user", "item"]].assign(part=place).drop_duplicates()
    shared = np.bincount(pairs["part"][pairs.duplicated(["user", "item"])], minlength=len(parts))
    for n, key in enumerate(list(parts)[1:], start=1):
        rows[key] = place == n
        if shared[n]:
            earlier = " or ".join(list(parts)[:n])
            notes.append(
                f"{shared[n]:,} {key} pairs are also in the {earlier} file, and stay there"
            )
    return rows
