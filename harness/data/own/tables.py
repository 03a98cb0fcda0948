"""Puts a user's interactions, or given split, together with their attribute tables."""

from collections.abc import Mapping

import pandas as pd

from harness.config.datasets import DatasetEntry
from harness.data.dataset import Attributes, Tables
from harness.data.own.attributes import read_attributes
from harness.data.own.interactions import read_interactions
from harness.data.own.negatives import read_negatives
from harness.data.sources import File


def read_tables(entry: DatasetEntry, sources: Mapping[str, File | pd.DataFrame]) -> Tables:
    """`sources` has the content of each of `entry.inputs`."""
    negatives = None
    if "interactions" in sources:
        rows, notes = read_interactions(sources["interactions"], "interactions", entry)
    else:
        train, notes = read_interactions(sources["train"], "train", entry)
        test, more = read_interactions(sources["test"], "test", entry)
        notes += more
        rows = pd.concat([train.assign(test=False), test.assign(test=True)], join="inner")
        if partial := sorted({*train} ^ {*test}):
            notes.append(f"only one of train and test has {' and '.join(partial)}: it is not used")
        pairs = ["user", "item"]
        if shared := len(test[pairs].drop_duplicates().merge(train[pairs].drop_duplicates())):
            notes.append(f"{shared:,} test pairs are also in the train file, and are not tested")
        if isinstance(file := sources.get("negatives"), File):
            negatives = read_negatives(file, entry.encoding, test, set(rows["item"].unique()))
            if own := sum(item in rivals for (_, item), rivals in negatives.items()):
                notes.append(
                    f"{own:,} test items are among their own negatives, and are dropped there"
                )

    sides = []
    for side, spec in ("user", entry.users), ("item", entry.items):
        attributes = Attributes()
        if spec:
            shared_keys = {
                k: getattr(spec, k) or getattr(entry, k) for k in ("encoding", "decimal")
            }
            catalogue = pd.Index(rows[side].unique()).astype(str)
            attributes, more = read_attributes(
                sources[f"{side}s"], side, spec.model_copy(update=shared_keys), catalogue
            )
            notes += more
        sides.append(attributes)
    return Tables(rows, sides[0], sides[1], tuple(notes), negatives)
