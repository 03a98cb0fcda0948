"""Matches published rows with measured settings, and says which are within their tolerance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan, nan

from harness.config.published import Published, PublishedRow
from harness.metrics import find
from harness.reports.comparison import Comparison
from harness.reports.results import Setting, collect_results
from harness.reports.statistics import Estimate
from harness.reports.wording import counted, listed, metric_phrase, number, setting_title
from harness.store.folder import RunFolder


@dataclass(frozen=True)
class Match:
    """A published row beside one setting. `measured` is in the data's unit, and NaN if absent."""

    source: Published
    row: PublishedRow
    title: str
    measured: dict[str, Estimate]
    negatives: str = ""

    def accepts(self, metric: str) -> bool | None:
        """None if the metric has no limit, or was not measured."""
        mean = self.measured.get(metric, Estimate(nan)).mean
        return None if isnan(mean) else self.row.accepts(metric, mean / self.source.scale)

    @property
    def verdict(self) -> str:
        """Within, outside or not measured. Empty for a row without limits."""
        found = [self.accepts(metric) for metric in (*self.row.tolerance, *self.row.at_least)]
        if False in found:
            return "outside"
        return "not measured" if None in found else "within" if found else ""

    def limit(self, metric: str) -> str:
        if metric in self.row.at_least:
            return f"at least {self.row.at_least[metric]:g}"
        return f"± {self.row.tolerance[metric]:g}" if metric in self.row.tolerance else ""


def measure(comparison: Comparison, setting: Setting, metric: str) -> Estimate:
    """NaN where the protocol does not give the metric."""
    if comparison.protocol.obstacle(column := find(metric), lists=True):
        return Estimate(nan)
    return comparison.estimate(comparison.choose([setting]), column)


def _settings(row: PublishedRow, settings: Sequence[Setting]) -> list[Setting]:
    """A verdict is on the model of that label, if there is one, and not on its variants too."""
    names = {row.model, *row.also}
    labels = names & {setting.record.model for setting in settings}
    by_name = names - labels if row.has_limits else names
    return [
        setting
        for setting in settings
        if setting.record.model in labels or setting.record.model_name in by_name
        if all(setting.record.params.get(k) == v for k, v in row.params.items())
    ]


def matches(source: Published, dataset: str, comparison: Comparison | None) -> Iterator[Match]:
    for row in (row for row in source.rows if row.dataset == dataset):
        found = _settings(row, comparison.settings if comparison else [])
        if not found or not comparison:
            yield Match(source, row, f"{row.model} (not measured)", {})
            continue
        for setting in found:
            measured = {metric: measure(comparison, setting, metric) for metric in row.metrics}
            yield Match(source, row, setting_title(setting), measured, comparison.negatives)


def verdicts(sources: Sequence[Published], comparisons: Sequence[Comparison]) -> list[str]:
    """A sentence on all the rows that have limits, and then one on each that is outside them."""
    by_name = {comparison.dataset.name: comparison for comparison in comparisons}
    checked = [
        match
        for source in sources
        for name in dict.fromkeys(row.dataset for row in source.rows)
        for match in matches(source, name, by_name.get(name))
        if match.row.has_limits
    ]
    if not checked:
        return []
    within, outside, absent = (
        [match for match in checked if match.verdict == verdict]
        for verdict in ("within", "outside", "not measured")
    )
    lines = [f"Within tolerance: {len(within)} of {counted(len(checked), 'row')}."]
    lines += map(_miss, outside)
    for name in dict.fromkeys(match.row.dataset for match in absent):
        models = dict.fromkeys(m.row.model for m in absent if m.row.dataset == name)
        lines.append(f"Not measured on {name}: {listed(models)}.")
    return lines


def _miss(match: Match) -> str:
    parts = []
    for metric, figure in match.row.metrics.items():
        if match.accepts(metric) is False:
            wanted = f"{number(figure)} " * (metric in match.row.tolerance) + match.limit(metric)
            found = number(match.measured[metric].mean / match.source.scale)
            parts.append(
                f"{metric_phrase(find(metric), match.negatives)} is {found}, against {wanted}"
            )
    return f"Outside tolerance: {match.title} on {match.row.dataset}. Its {'; its '.join(parts)}."


def published_verdicts(folder: RunFolder) -> list[str]:
    """What page one of the report says of the sweep's tolerances. Empty if it sets none."""
    manifest = folder.read_manifest()
    sources = manifest.sweep.published
    cited = {row.dataset for s in sources for row in s.rows if row.has_limits}
    found = [collect_results(folder, manifest, d) for d in manifest.datasets if d.name in cited]
    return verdicts(sources, [Comparison(results) for results in found if results.repeats])
