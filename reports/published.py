"""Sets a paper's figures beside the measured ones."""

from collections.abc import Iterator, Sequence
from math import nan

import pandas as pd

from harness.config.published import Published
from harness.metrics import find
from harness.reports.comparison import Comparison
from harness.reports.document import Block, Cell, Table, Text
from harness.reports.statistics import Estimate
from harness.reports.tables import bounds, estimate_cell
from harness.reports.tolerances import Match, matches, measure, verdicts
from harness.reports.wording import (
    ABSENT,
    listed,
    metric_title,
    number,
    provenance,
    setting_title,
)

_TITLE = "Published against measured"


def published_findings(
    sources: Sequence[Published], comparisons: Sequence[Comparison]
) -> Iterator[Text]:
    if lines := verdicts(sources, comparisons):
        yield Text(_TITLE, kind="subsection")
        yield Text("", lines[0])
        yield from (Text(line, kind="item") for line in lines[1:])


def published_section(
    sources: Sequence[Published], comparisons: Sequence[Comparison]
) -> Iterator[Block]:
    if not sources:
        return
    yield Text(_TITLE, kind="section")
    shown = {comparison.dataset.name for comparison in comparisons}
    cited = dict.fromkeys(row.dataset for source in sources for row in source.rows)
    text = "Published figures are their authors' claims, from their own code."
    if absent := [name for name in cited if name not in shown]:
        text += f" The sweep lists figures for {listed(absent)}, on which this run has no results."
    yield Text(text)
    for comparison in comparisons:
        for source in sources:
            if found := list(matches(source, comparison.dataset.name, comparison)):
                yield _table(source, found, comparison)


def _mean_predictors(found: Sequence[Match], comparison: Comparison) -> list[Match]:
    """They show what a small error on another scale is worth."""
    metrics = {metric for match in found for metric in match.row.metrics}
    no_figures = found[0].row.model_copy(update={"metrics": {}, "tolerance": {}, "at_least": {}})
    return [
        Match(
            found[0].source,
            no_figures,
            f"{setting_title(setting)} (for scale)",
            {metric: measure(comparison, setting, metric) for metric in metrics},
        )
        for setting in comparison.settings
        if setting.record.model_name == "mean"
    ]


def _table(source: Published, found: list[Match], comparison: Comparison) -> Table:
    metrics = list(dict.fromkeys(metric for match in found for metric in match.row.metrics))
    notes = [f"{source.source.rstrip('.')}."]
    notes += ["These figures are another tool's results, not a paper's."] * source.reference
    columns = [find(metric) for metric in metrics]
    obstacles = [comparison.protocol.obstacle(column, lists=True) for column in columns]
    given = [column for column, why in zip(columns, obstacles, strict=True) if not why]
    notes.append(provenance(comparison, "±", given))
    notes += [f"Not measured: {why}." for why in obstacles if why]
    scales, scaled = {source.unit: 1.0}, source.scale != 1
    if scaled:
        scales[f"{source.unit} / {source.scale:g}"] = source.scale
        notes.append(f"The figures as printed are those in {list(scales)[-1]}.")
        found = found + (means := _mean_predictors(found, comparison))
        if not means:
            notes.append("Add the model mean to the sweep, to see the mean predictor beside them.")
    if checked := any(match.row.has_limits for match in found):
        notes.append("The tolerance applies to the measured mean, metric by metric.")
    notes.append(source.note)
    rows = [match.row for match in found]
    if odd := {r.model: r for r in rows if r.metrics.get("mae", 0) > r.metrics.get("rmse", nan)}:
        notes.append(f"The published MAE of {listed(odd)} exceeds its RMSE, which is impossible.")

    cells, records = [], []
    for unit, by in scales.items():
        for match in found:
            cells.append([Cell(match.title), *[Cell(unit)] * scaled])
            for metric in metrics:
                claim = match.row.metrics.get(metric, nan) * (source.scale / by)
                estimate = match.measured.get(metric, Estimate(nan)).over(by)
                cells[-1] += [Cell(number(claim)), estimate_cell(estimate)]
                about = {"source": source.source, "model": match.title, "metric": metric}
                figures = {"divided_by": by, "published": claim} | bounds(estimate)
                records.append(about | figures | (_limits(match, metric) if checked else {}))
            cells[-1] += _verdict(match, by == source.scale) * checked
    sides = ("Reference" if source.reference else "Published", "Measured")
    header = ["Model", *["Scale"] * scaled]
    header += [f"{side} {metric_title(column)}" for column in columns for side in sides]
    header += ["Tolerance", "Verdict"] * checked
    name, caption = f"{comparison.dataset.name}-published", " ".join(filter(None, notes))
    return Table(name, caption, header, cells, 1 + scaled, pd.DataFrame(records))


def _limits(match: Match, metric: str) -> dict[str, float | bool | None]:
    limits = {"tolerance": match.row.tolerance, "at_least": match.row.at_least}
    return {key: by.get(metric) for key, by in limits.items()} | {"within": match.accepts(metric)}


def _verdict(match: Match, as_printed: bool) -> list[Cell]:
    if not (as_printed and match.row.has_limits):
        return [Cell(ABSENT)] * 2
    limits = dict.fromkeys(match.limit(metric) or ABSENT for metric in match.row.metrics)
    return [Cell(", ".join(limits)), Cell(match.verdict, bold=match.verdict == "outside")]
