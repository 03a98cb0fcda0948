"""A run folder as plain tables: what the figures draw, without the drawing."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from harness.protocol.metrics import evidence_for, rank_metric
from harness.reports.statistics import Bootstrap
from harness.store.folder import RunFolder
from harness.store.manifest import DatasetRecord, Manifest


@dataclass(frozen=True)
class Comparison:
    """One data set's settings, compared on the repeats that all of them finished.

    `table` has a row per setting and metric: model, `point` (its swept parameters' values),
    metric, mean, low and high. A setting with no finished fit is left out.
    """

    dataset: DatasetRecord
    table: pd.DataFrame
    repeats: int
    counts: dict[str, int]  # fits by status, `missing` included
    errors: list[str]
    capped: int


def compare(folder: RunFolder, manifest: Manifest, dataset: DatasetRecord) -> Comparison:
    metrics = dataset.protocol.metrics
    counts = dict.fromkeys(["ok", "failed", "skipped", "missing"], 0)
    errors: dict[str, None] = {}
    capped, finished = 0, []
    for setting in (s for s in manifest.settings if s.dataset == dataset.name):
        evidence = {}
        for repeat, fit_id in enumerate(setting.fit_ids):
            result = folder.read_fit(fit_id)
            counts[result.status if result else "missing"] += 1
            if result and result.status == "ok":
                capped += result.values["hit_epoch_cap"]
                evidence[repeat] = {
                    m: result.arrays[f"evidence.{evidence_for(m)}"] for m in metrics
                }
            elif result:
                errors[f"{setting.model}: {result.error}"] = None
        if evidence:
            finished.append((setting, evidence))

    common = sorted(set.intersection(*(set(e) for _, e in finished))) if finished else []
    rows, bootstrap = [], None
    for setting, evidence in finished if common else []:
        point = {k: setting.params[k] for k in manifest.sweep.grid if k in setting.params}
        for metric in metrics:
            values = np.stack([rank_metric(metric, evidence[repeat][metric]) for repeat in common])
            bootstrap = bootstrap or Bootstrap(*values.shape)
            estimate = asdict(bootstrap.estimate(values))
            rows.append({"model": setting.model, "point": point, "metric": metric, **estimate})
    table = pd.DataFrame(rows, columns=["model", "point", "metric", "mean", "low", "high"])
    return Comparison(dataset, table, len(common), counts, list(errors), capped)
