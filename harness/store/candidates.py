"""The table of a run's candidates, from its searches' histories."""

import json

import pandas as pd

from harness.store.folder import RunFolder
from harness.store.manifest import Manifest
from harness.store.table import parameter_kinds, with_one_type_each


def tabulate_candidates(folder: RunFolder, manifest: Manifest) -> pd.DataFrame:
    """A row for each candidate of the manifest's searches that has ended."""
    selects = {data.name: f"val_{data.protocol.select}" for data in manifest.datasets}
    records = []
    for setting in manifest.settings:
        for repeat, search_id in enumerate(setting.search_ids):
            about = {"dataset": setting.dataset, "model": setting.model, "repeat": repeat}
            for record in folder.read_search(search_id):
                params = setting.params | json.loads(record.pop("values"))
                score = {selects[setting.dataset]: record.pop("score")}
                records.append(about | {"search_id": search_id} | params | record | score)
    first = ["dataset", "model", "repeat", "number", "status", "chosen", *selects.values()]
    table = pd.DataFrame(records)
    kinds = parameter_kinds([s.params for s in manifest.settings if s.space], records)
    table = table.reindex(columns=list(dict.fromkeys([*first, *kinds, *table])))
    return with_one_type_each(table, kinds).astype(dict.fromkeys(selects.values(), "float64"))
