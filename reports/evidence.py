"""Reads one data set's fits from a run folder, and decides which of them can be compared."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.metrics import find, first_rows
from harness.store.folder import RunFolder
from harness.store.manifest import DatasetRecord, Manifest, SettingRecord
from harness.store.result import FitResult

ERRORS = {"rmse": "squared_error", "mae": "absolute_error"}
"""The metrics in which lower is better, and the evidence that each comes from."""


@dataclass(frozen=True, eq=False)
class Setting:
    record: SettingRecord
    point: dict[str, Any]  # its values of the swept parameters
    fits: dict[int, FitResult] = field(default_factory=dict)  # the finished ones, by repeat
    searches: dict[int, list[dict[str, Any]]] = field(default_factory=dict)  # their histories, too


@dataclass(frozen=True)
class Gap:
    """A fit that has no result."""

    setting: Setting
    repeat: int
    status: str  # failed, skipped or missing
    error: str


@dataclass(frozen=True)
class Evidence:
    dataset: DatasetRecord
    settings: list[Setting]
    gaps: list[Gap]
    compared: list[Setting]
    repeats: list[int]  # those that every compared setting finished

    @property
    def finished(self) -> list[FitResult]:
        """Each fit once, though two labels may share it."""
        return list({f.fit_id: f for s in self.settings for f in s.fits.values()}.values())

    @property
    def gap_counts(self) -> Counter[str]:
        statuses = {gap.setting.record.fit_ids[gap.repeat]: gap.status for gap in self.gaps}
        return Counter(statuses.values())


def read_evidence(folder: RunFolder, manifest: Manifest, dataset: DatasetRecord) -> Evidence:
    settings, gaps = [], []
    for record in (s for s in manifest.settings if s.dataset == dataset.name):
        point = {name: record.params[name] for name in manifest.sweep.grid if name in record.params}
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
                fit.arrays.pop("evidence.item", None)  # large, and not reported
                setting.fits[repeat] = fit
    return Evidence(dataset, settings, gaps, *_comparable(settings))


def _comparable(settings: list[Setting]) -> tuple[list[Setting], list[int]]:
    """While the settings share no repeat, the one that finished the fewest is left out."""
    kept = [setting for setting in settings if setting.fits]
    while kept:
        if shared := set.intersection(*(set(setting.fits) for setting in kept)):
            return kept, sorted(shared)
        kept.remove(min(reversed(kept), key=lambda setting: len(setting.fits)))
    return [], []


def user_totals(
    fit: FitResult, metric: str, users: int, activity: range | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's sum of the metric's terms and their number, by the user's number.

    With `activity`, only the users whose number of known rows lies in it count.
    """
    owners = fit.arrays["evidence.user"]
    first = first_rows(owners)
    user = owners[first]
    if metric in ERRORS:
        terms, rows = fit.arrays[f"evidence.{ERRORS[metric]}"], fit.arrays["evidence.count"]
    else:
        terms = find(metric).terms(fit.evidence).sums
        rows = np.ones(len(user))
    if activity:
        known = fit.arrays["evidence.activity"][first]
        inside = (activity.start <= known) & (known < activity.stop)
        terms, rows = terms * inside, rows * inside
    return np.bincount(user, terms, users), np.bincount(user, rows, users)
