"""Sets a paper's figures beside the measured ones."""

from collections.abc import Iterator, Sequence
from math import nan

import pandas as pd

from harness.config.published import Published, PublishedRow
from harness.reports.comparison import Comparison
from harness.reports.document import Block, Cell, Table, Text
from harness.reports.evidence import ERRORS, Setting
from harness.reports.statistics import Estimate
from harness.reports.tables import bounds, estimate_cell
from harness.reports.wording import (
    interval_meaning,
    listed,
    metric_title,
    number,
    scope,
    setting_title,
)

_Line = tuple[str, Setting | None, dict[str, float]]  # a title, its measurement, its claims


def published_section(
    sources: Sequence[Published], comparisons: Sequence[Comparison]
) -> Iterator[Block]:
    if not sources:
        return
    yield Text("Published against measured", kind="section")
    shown = {comparison.dataset.name for comparison in comparisons}
    cited = dict.fromkeys(row.dataset for source in sources for row in source.rows)
    text = "Published figures are their authors' claims, from their own splits and code."
    if absent := [name for name in cited if name not in shown]:
        text += f" The sweep lists figures for {listed(absent)}, on which this run has no results."
    yield Text(text)
    for comparison in comparisons:
        for source in sources:
            if rows := [row for row in source.rows if row.dataset == comparison.dataset.name]:
                yield _table(source, rows, comparison)


def _lines(rows: Sequence[PublishedRow], comparison: Comparison) -> Iterator[_Line]:
    for row in rows:
        found = [
            setting
            for setting in comparison.settings
            if {setting.record.model, setting.record.model_name} & {row.model, *row.also}
            and all(setting.record.params.get(k) == v for k, v in row.params.items())
        ]
        yield from ((setting_title(setting), setting, row.metrics) for setting in found)
        if not found:
            yield f"{row.model} (not measured)", None, row.metrics


def _measured(comparison: Comparison, setting: Setting | None, metric: str, by: float) -> Estimate:
    """The setting's estimate, divided `by` a scale, if its evidence gives that metric."""
    protocol = comparison.protocol
    available = (metric in ERRORS) == (comparison.select in ERRORS)
    if not setting or not available or (metric.startswith("full_") and not protocol.full):
        return Estimate(nan)
    estimate = comparison.estimate(comparison.choose([setting]), metric)
    return Estimate(estimate.mean / by, estimate.low / by, estimate.high / by)


def _table(source: Published, rows: Sequence[PublishedRow], comparison: Comparison) -> Table:
    lines = list(_lines(rows, comparison))
    metrics = list(dict.fromkeys(metric for row in rows for metric in row.metrics))
    notes = [f"{source.source.rstrip('.')}.", scope(comparison), interval_meaning(comparison, "±")]
    scales, scaled = {source.unit: 1.0}, source.scale != 1
    if scaled:
        scales[f"{source.unit} / {source.scale:g}"] = source.scale
        notes.append(f"The figures as printed are those in {list(scales)[-1]}.")
        # The mean predictor shows what a small error on the other scale is worth.
        means = [s for s in comparison.settings if s.record.model_name == "mean"]
        lines += [(f"{setting_title(s)} (for scale)", s, {}) for s in means]
        if not means:
            notes.append("Add the model mean to the sweep, to see the mean predictor beside them.")
    notes.append(source.note)
    if odd := [r.model for r in rows if r.metrics.get("mae", 0) > r.metrics.get("rmse", nan)]:
        notes.append(f"The published MAE of {listed(odd)} exceeds its RMSE, which is impossible.")

    cells, records = [], []
    for unit, by in scales.items():
        for title, setting, claims in lines:
            cells.append([Cell(title), *[Cell(unit)] * scaled])
            for metric in metrics:
                claim = claims.get(metric, nan) * (source.scale / by)
                estimate = _measured(comparison, setting, metric, by)
                cells[-1] += [Cell(number(claim)), estimate_cell(estimate)]
                record = {"source": source.source, "model": title, "metric": metric}
                records.append(record | {"divided_by": by, "published": claim} | bounds(estimate))
    header = ["Model", *["Scale"] * scaled]
    header += [f"{side} {metric_title(m)}" for m in metrics for side in ("Published", "Measured")]
    name, caption = f"{comparison.dataset.name}-published", " ".join(filter(None, notes))
    return Table(name, caption, header, cells, 1 + scaled, pd.DataFrame(records))
