"""The table of results: a row for each fit, with metrics that are read from its evidence."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from harness.store.manifest import Manifest
from harness.store.result import MODEL_CHECKSUM, FitResult

_COUNTS = [
    *("best_epoch", "parameter_count", "train_rows", "known_rows", "test_rows"),
    *("test_users", "cold_rows", "cold_users", "cold_items"),
]
_MEASURES = [*_COUNTS, "hit_epoch_cap", "still_improving", "device", "compiled", "train_seconds"]
_TYPES = {"repeat": "int64", "error": "string"}
_TYPES |= dict.fromkeys(["hit_epoch_cap", "still_improving", "compiled"], "boolean")
_KEYS = ["fit_id", "dataset", "model", "model_name", "repeat"]
RESERVED_COLUMNS = {
    *(*_KEYS, "status", "error", *_MEASURES, "rmse", "mae", "chosen", "kept", MODEL_CHECKSUM),
    *("node", "gpu", "restarts", "fallback", "searched", "search_id", "candidate_id", "number"),
}
"""No parameter can have one of these names."""


def as_row(result: FitResult, manifest: Manifest) -> dict[str, Any]:
    """Its columns of `results.parquet`. The long texts stay in the fit's own file."""
    values = {k: v for k, v in result.values.items() if k not in ("recipe", "traceback")}
    if result.status == "ok":
        values |= result.measure(manifest.columns_by_fit[result.fit_id])
        values["kept"] = " ".join(result.kept)
    return {"status": result.status, "error": result.error, **values}


def tabulate(manifest: Manifest, rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each of the manifest's fits that is in `rows`, with its present label."""
    records = [
        {
            **rows[fit_id],
            **setting.params,
            **dict.fromkeys(setting.space),
            **json.loads(rows[fit_id].get("searched", "{}")),
            "fit_id": fit_id,
            "dataset": setting.dataset,
            "model": setting.model,
            "model_name": setting.model_name,
            "repeat": repeat,
        }
        for setting in manifest.settings
        for repeat, fit_id in enumerate(setting.fit_ids)
        if fit_id in rows
    ]
    kinds = parameter_kinds([setting.params for setting in manifest.settings], records)
    metrics = [
        name
        for dataset in manifest.datasets
        for name in (*manifest.columns(dataset), f"val_{dataset.protocol.select}")
    ]
    first = [*_KEYS, *kinds, "status", "error"]
    table = pd.DataFrame(records)
    table = table.reindex(columns=list(dict.fromkeys([*first, *metrics, *_MEASURES, *table])))
    types = dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(metrics, "float64")
    return with_one_type_each(table, kinds).astype(types | _TYPES)


def parameter_kinds(
    settings: Sequence[Mapping[str, Any]], records: Sequence[Mapping[str, Any]]
) -> dict[str, set[type]]:
    """The types of each parameter's values. Records may hold others, from a search."""
    names = dict.fromkeys(name for params in settings for name in params)
    rows = [*settings, *records]
    return {name: {type(row.get(name)) for row in rows} - {type(None)} for name in names}


def with_one_type_each(table: pd.DataFrame, kinds: Mapping[str, set[type]]) -> pd.DataFrame:
    for name, found in kinds.items():
        if len(found) > 1 and not found <= {int, float}:  # a Parquet column has one type
            table[name] = table[name].map(str, na_action="ignore")
    # Whole numbers stay whole beside the gaps of models that lack them.
    return table.astype({name: "Int64" for name, found in kinds.items() if found == {int}})
