"""Reads what format 1 wrote as the present format has it. The files themselves stay as they are.

Format 1 called `hr` what is now `capped_recall`. The two differ only where a user has several
held-out items, so only there does the name change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.metrics import first_rows

Arrays = dict[str, np.ndarray]


def _has_several(arrays: Arrays) -> bool:
    users = arrays.get("evidence.user", np.empty(0, int))
    return len(first_rows(users)) < len(users)


def _renamed(name: str) -> str:
    return name.replace("hr@", "capped_recall@")


def upgrade_fit(values: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Its stored test metrics go, since they are read from the evidence now."""
    kept = {
        name: value
        for name, value in values.items()
        if name.startswith("val_") or not ("@" in name or name in ("rmse", "mae"))
    }
    if _has_several(arrays):  # one validation item a user keeps both names right
        kept |= {_renamed(name): value for name, value in kept.items()}
    if "evidence.user" in arrays:
        kept["test_users"] = len(first_rows(arrays["evidence.user"]))
    if "hit_epoch_cap" in kept:
        steps = arrays.get("curve.step", [len(arrays.get("curve.validation", ()))])
        kept["still_improving"] = kept["hit_epoch_cap"] and bool(kept["best_epoch"] == steps[-1])
    return kept


def upgrade_manifest(data: dict[str, Any], arrays_of: Callable[[str], Arrays]) -> dict[str, Any]:
    """`arrays_of` gives a fit's, by its id."""
    data["sweep"]["report"] = {"anova": True}
    for dataset in data["datasets"]:
        protocol = dataset["protocol"]
        protocol["validation_users"] = "all"
        ids = (n for s in data["settings"] if s["dataset"] == dataset["name"] for n in s["fit_ids"])
        if not _has_several(next((a for n in ids if "evidence.user" in (a := arrays_of(n))), {})):
            continue
        protocol["metrics"] = ["capped_recall", "ndcg"]
        protocol["select"] = _renamed(protocol["select"])
        for row in (row for source in data["sweep"]["published"] for row in source["rows"]):
            if row["dataset"] == dataset["name"]:
                row["metrics"] = {_renamed(name): value for name, value in row["metrics"].items()}
    return data
