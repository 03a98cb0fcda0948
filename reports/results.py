"""Reads one data set's fits from a run folder, and decides which of them can be compared."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.config.datasets import DatasetEntry
from harness.config.protocol import Protocol
from harness.config.report import ReportOptions
from harness.data.named import NAMED
from harness.metrics import METRICS, Column, Evidence, Terms
from harness.metrics.evidence import KEPT_CUTOFFS
from harness.store.folder import RunFolder
from harness.store.manifest import DatasetRecord, Manifest, SettingRecord
from harness.store.result import FitResult

_BY_ROW = {
    f"evidence.{name}"
    for name in ("user", "rank", "full_rank", "count", "squared_error", "absolute_error")
}


class Finished:
    """A fit with a result. Its counts by item are large, so only the `metrics` of them are kept."""

    def __init__(self, result: FitResult, metrics: Iterable[Column]) -> None:
        self.fit_id, self.values = result.fit_id, result.values
        whole = result.evidence
        self._of_catalogue = {m: m.terms(whole) for m in metrics if not m.per_user}
        self.arrays = {
            name: array
            for name, array in result.arrays.items()
            if not name.startswith(("catalogue.", "lists.")) and name != "evidence.item"
        }

    def terms(self, metric: Column, rows: np.ndarray | None = None) -> Terms | None:
        """With `rows`, as if only those test rows had been held out. They keep their ranks."""
        if not metric.per_user:
            return self._of_catalogue[metric]
        arrays = self.arrays
        if rows is not None:
            arrays = {n: a[rows] if n in _BY_ROW else a for n, a in arrays.items()}
        return metric.terms(Evidence(arrays))

    @property
    def searched(self) -> dict[str, Any]:
        return json.loads(self.values.get("searched") or "{}")

    @property
    def own_choice(self) -> dict[str, Any]:
        """The parameters that the model chose itself, apart from how long to train."""
        chosen = json.loads(self.values.get("chosen") or "{}")
        length = self.values.get("best_epoch")
        return {} if length is not None and [*chosen.values()] == [length] else chosen

    @property
    def choice(self) -> dict[str, Any]:
        """A search's winner may have left a parameter open, which the model then chose."""
        return self.searched | self.own_choice

    @property
    def from_outside(self) -> bool:
        """Whether another tool trained the model, and gave only its lists."""
        return self.values["device"] == "outside"

    @property
    def processor(self) -> str | None:
        """None on a GPU, whose seconds are shared with other models' fits and so do not compare."""
        return self.values["hardware"] if self.values["device"] == "cpu" else None


@dataclass(frozen=True, eq=False)
class Setting:
    record: SettingRecord
    point: dict[str, Any]  # its values of the swept parameters
    fits: dict[int, Finished] = field(default_factory=dict)  # by repeat
    searches: dict[int, list[dict[str, Any]]] = field(default_factory=dict)  # their histories, too


@dataclass(frozen=True)
class Gap:
    """A fit that has no result."""

    setting: Setting
    repeat: int
    status: str  # failed, skipped or missing
    error: str


@dataclass(frozen=True)
class Results:
    dataset: DatasetRecord
    entry: DatasetEntry
    options: ReportOptions
    settings: list[Setting]
    gaps: list[Gap]
    compared: list[Setting]
    repeats: list[int]  # those that every compared setting finished

    @property
    def finished(self) -> list[Finished]:
        """Each fit once, though two labels may share it."""
        return list({f.fit_id: f for s in self.settings for f in s.fits.values()}.values())

    @property
    def splits(self) -> list[Finished]:
        """A fit of each repeat that has one, for what all the repeat's fits have in common."""
        return list({n: fit for s in self.settings for n, fit in s.fits.items()}.values())

    def split_mean(self, name: str) -> float:
        """Of a count of the split. NaN if the fits do not have it."""
        counts = np.array([fit.values.get(name) for fit in self.splits], float)
        return float(counts.mean()) if len(counts) else np.nan

    @property
    def negatives(self) -> str:
        """How many there are, in words. A file's are pooled over each user's test items."""
        if self.entry.negatives and self.split_mean("test_rows") > self.split_mean("test_users"):
            return "the given negatives"
        count = self.dataset.protocol.negatives
        return f"{count:,} negative{'s' * (count != 1)}"

    @property
    def gap_counts(self) -> Counter[str]:
        statuses = {gap.setting.record.fit_ids[gap.repeat]: gap.status for gap in self.gaps}
        return Counter(statuses.values())


def coverage_metric(protocol: Protocol) -> Column:
    """At the cutoff that every fit keeps and that is nearest to the selection metric's."""
    selected = protocol.selected.k
    return Column(METRICS["coverage"], min(KEPT_CUTOFFS, key=lambda k: abs(k - selected)), True)


def collect_results(folder: RunFolder, manifest: Manifest, dataset: DatasetRecord) -> Results:
    protocol, sweep = dataset.protocol, manifest.sweep
    cited = [name for source in sweep.published for row in source.rows for name in row.metrics]
    metrics = {*map(protocol.find, [*protocol.columns, *cited]), coverage_metric(protocol)}
    settings, gaps = [], []
    for record in (s for s in manifest.settings if s.dataset == dataset.name):
        point = {name: record.params[name] for name in sweep.grid if name in record.params}
        settings.append(setting := Setting(record, point))
        for repeat, history in enumerate(map(folder.read_search, record.search_ids)):
            if any(candidate["chosen"] for candidate in history):
                setting.searches[repeat] = history
        for repeat, fit_id in enumerate(record.fit_ids):
            fit = folder.read_fit(fit_id)
            if fit is None:
                gaps.append(Gap(setting, repeat, "missing", ""))
            elif fit.status != "ok":
                gaps.append(Gap(setting, repeat, fit.status, fit.error or ""))
            else:
                setting.fits[repeat] = Finished(fit, metrics)
    entry = next(entry for entry in sweep.datasets if entry.name == dataset.name)
    if entry.name in NAMED and not entry.is_own:
        entry = NAMED[entry.name].entry(entry)
    return Results(dataset, entry, sweep.report, settings, gaps, *_comparable(settings))


def _comparable(settings: list[Setting]) -> tuple[list[Setting], list[int]]:
    """While the settings share no repeat, the one that finished the fewest is left out."""
    kept = [setting for setting in settings if setting.fits]
    while kept:
        if shared := set.intersection(*(set(setting.fits) for setting in kept)):
            return kept, sorted(shared)
        kept.remove(min(reversed(kept), key=lambda setting: len(setting.fits)))
    return [], []
