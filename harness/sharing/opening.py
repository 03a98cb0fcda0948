"""A run folder together with what it was made from: its data, its splits and its models' code."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from harness.config.reading import read_sweep, with_overrides
from harness.config.sweep import Sweep
from harness.contract import Model
from harness.data.dataset import Dataset
from harness.data.loading import load_dataset
from harness.errors import InputError, suggest
from harness.fitting.outcomes import judge_for
from harness.planning.ids import model_digest
from harness.planning.own_models import forget_own_models
from harness.planning.registry import find_model
from harness.protocol.judge import Judge
from harness.protocol.streams import Streams
from harness.store.folder import RunFolder
from harness.store.history import as_run_path
from harness.store.manifest import DatasetRecord, SettingRecord
from harness.store.result import FitResult


def is_frame(place: object) -> bool:
    """Whether a manifest has it in place of a DataFrame."""
    return str(place).startswith("<DataFrame of ")


def _only(wanted: str | None, names: list[str], what: str, option: str) -> str:
    if wanted is None and len(names) > 1:
        raise InputError(f"The run has several {what}s. Name one as {option}: {', '.join(names)}.")
    if wanted is not None and wanted not in names:
        raise InputError(f"The run has no {what} '{wanted}'. {suggest(wanted, names)}")
    return wanted or names[0]


class OpenRun:
    """`overrides` say where data or code are now. They are checked to be what the run had."""

    def __init__(
        self,
        run_dir: str | Path,
        data_dir: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder = RunFolder(run_dir)
        self.manifest = self.folder.read_manifest()
        self.invocation = self.manifest.provenance["invocation"]
        self._overrides, self._datasets = dict(overrides or {}), dict[str, Dataset]()
        self.sweep = self._overridden(self.manifest.sweep)
        recorded = self.invocation.get("data_dir")
        recorded = recorded if recorded and Path(recorded).is_dir() else None
        data_dir = data_dir or recorded or os.environ.get("HARNESS_DATA_DIR")
        self.data_dir = Path(data_dir).expanduser() if data_dir else None

    def _overridden(self, sweep: Sweep) -> Sweep:
        keys = with_overrides(sweep.model_dump(mode="json", exclude_unset=True), self._overrides)
        return Sweep.parse(keys, f"{self.folder.path} (with --set)") if self._overrides else sweep

    def sweep_as_written(self) -> Sweep:
        """With only the keys that were given, since a data set's defaults follow from those."""
        path = as_run_path(self.folder.path)
        sweep = Sweep.parse(read_sweep(path), str(path))
        found, ran = (
            s.model_dump(mode="json", exclude={"paths_from"}) for s in (sweep, self.manifest.sweep)
        )
        if found != ran:
            raise InputError(f"{path} is no longer the sweep of the results. Run the sweep again.")
        return self._overridden(sweep)

    @cached_property
    def base(self) -> Path:
        """Where the sweep's paths start: where they did, or else the working folder."""
        if "paths_from" in self._overrides:
            return Path(self.sweep.paths_from or "").expanduser().resolve()
        folder = Path(self.invocation.get("folder") or Path(self.invocation["sweep"]).parent)
        return (folder if folder.is_dir() else Path()).resolve()

    def record(self, dataset: str | None) -> DatasetRecord:
        records = {record.name: record for record in self.manifest.datasets}
        return records[_only(dataset, list(records), "data set", "dataset")]

    def check_repeat(self, repeat: int) -> None:
        if repeat not in range(count := self.manifest.sweep.repeats):
            raise InputError(f"There is no repeat {repeat}. The run has 0 to {count - 1}.")

    def dataset(self, record: DatasetRecord) -> Dataset:
        if record.name not in self._datasets:
            self._datasets = {record.name: self._load(record)}
        return self._datasets[record.name]

    def _load(self, record: DatasetRecord) -> Dataset:
        entries = {entry.name: entry for entry in self.sweep.datasets}
        entry = entries[_only(record.name, list(entries), "data set", "dataset")]
        if any(isinstance(place, Path) and is_frame(place) for place in entry.inputs.values()):
            raise InputError(
                f"{record.name} came from a DataFrame, whose rows a run folder does not keep. "
                "From Python, pass the same overrides as to run_sweep."
            )
        protocol = record.protocol
        asked = self.manifest.sweep.protocol.cut  # the settled one may be in another unit
        cut = protocol.changed(record.name, {"cut": entry.protocol.get("cut", asked)}).cut
        temporal = protocol.split == "temporal"
        found = load_dataset(entry.relative_to(self.base), self.data_dir, temporal, cut)
        if found.fingerprint != record.fingerprint:
            older = self.manifest.format_version < 2
            read = " or are read in another way by this version" * older
            raise InputError(
                f"The data of {record.name} have changed since the run{read}. They had "
                f"{record.interactions:,} interactions with the fingerprint {record.fingerprint}, "
                f"and now have {len(found.interactions):,} with {found.fingerprint}. Put the "
                "same files back, or run the sweep again."
            )
        return found

    def judge(self, record: DatasetRecord, repeat: int) -> Judge:
        """Its split is drawn again, and must have the test rows that the fits were scored on."""
        self.check_repeat(repeat)
        streams = Streams(self.manifest.sweep.seed, int(repeat))
        judge = judge_for(self.dataset(record), record.protocol, streams)
        ids = (s.fit_ids[repeat] for s in self.manifest.settings if s.dataset == record.name)
        fit = self.first_result(ids)
        if not (_was_tested_by(fit, judge) if fit else self.manifest.format_version > 1):
            raise InputError(
                f"This version of recharness cannot draw the split of {record.name} that the run "
                "had. Use the version that made the run, or run the sweep again."
            )
        return judge

    def first_result(self, fit_ids: Iterable[str]) -> FitResult | None:
        fits = map(self.folder.read_fit, fit_ids)
        return next((fit for fit in fits if fit and fit.status == "ok"), None)

    def fit(
        self, record: DatasetRecord, model: str | None, params: Mapping[str, Any], repeat: int
    ) -> tuple[SettingRecord, FitResult]:
        self.check_repeat(repeat)
        setting = self._setting(record, model, params)
        fit = self.folder.read_fit(setting.fit_ids[repeat])
        if not fit or fit.status != "ok":
            why = f"is recorded as {fit.status}: {fit.error}" if fit else "has not been trained"
            raise InputError(f"Repeat {repeat} of {setting.model} on {record.name} {why}.")
        return setting, fit

    def _setting(
        self, record: DatasetRecord, model: str | None, params: Mapping[str, Any]
    ) -> SettingRecord:
        """Of several points of a grid, the best on validation data."""
        settings = [s for s in self.manifest.settings if s.dataset == record.name]
        labels = list(dict.fromkeys(s.model for s in settings))
        named = list(dict.fromkeys(s.model for s in settings if s.model_name == model))
        if named and model not in labels:
            labels, model = named, None
        label = _only(model, labels, "model", "model")
        points = [s for s in settings if s.model == label]
        if not (points := [s for s in points if params.items() <= s.params.items()]):
            raise InputError(f"No setting of {label} on {record.name} has {dict(params)}.")

        def merit(setting: SettingRecord) -> float:
            fits, name = map(self.folder.read_fit, setting.fit_ids), f"val_{record.protocol.select}"
            scores = [fit.values[name] for fit in fits if fit and name in fit.values]
            return record.protocol.sign * float(np.mean(scores)) if scores else -np.inf

        return max(points, key=merit) if len(points) > 1 else points[0]

    def model(self, setting: SettingRecord, fit: FitResult | None) -> type[Model]:
        """The class, from the files as they are now, which must be what `fit` was trained with."""
        names = {entry.shown: entry.name for entry in self.sweep.models}
        if ":" in (name := names.get(setting.model, setting.model_name)):
            forget_own_models()
        model = find_model(name, "models", self.base)
        if fit and json.loads(fit.values["recipe"]).get("code") != model_digest(model):
            raise InputError(
                f"The code of {setting.model} has changed since it was trained, or the version of "
                "recharness or of a library that it uses has. Undo that, or run the sweep again."
            )
        return model


def _was_tested_by(fit: FitResult, judge: Judge) -> bool:
    evidence, rows = fit.evidence, judge.tested
    if "item" in evidence:
        pairs = (evidence["user"], rows.user), (evidence["item"], rows.item)
    else:
        users, counts = np.unique(rows.user, return_counts=True)
        pairs = (evidence["user"], users), (evidence["count"], counts)
    same_size = fit.values["known_rows"] == len(judge.split.known)
    return same_size and all(np.array_equal(*pair) for pair in pairs)
