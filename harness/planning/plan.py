"""Loads a sweep's data sets and lists its fits. Bad input ends here, before Ray starts."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.config.sweep import Sweep
from harness.data.dataset import Dataset
from harness.data.loading import credit_for, load_dataset
from harness.errors import InputError, MissingDataError
from harness.planning.fits import Fit, Recipe
from harness.planning.resolving import Study
from harness.planning.searches import SearchPlan, plan_searches
from harness.protocol.splits import settle_protocol
from harness.store.manifest import DatasetRecord, Manifest, SettingRecord, describe_machine


@dataclass
class Plan:
    sweep: Sweep
    datasets: dict[str, Dataset] = field(default_factory=dict)
    fits: list[Fit] = field(default_factory=list)  # distinct: two labels may share a fit
    searches: dict[str, SearchPlan] = field(default_factory=dict)  # by id
    dataset_records: list[DatasetRecord] = field(default_factory=list)
    setting_records: list[SettingRecord] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # data sets, with the reason
    refused: dict[str, str] = field(default_factory=dict)  # fit ids, with the reason

    def manifest(self, invocation: dict[str, Any]) -> Manifest:
        return Manifest(
            sweep=self.sweep,
            datasets=self.dataset_records,
            skipped_datasets=self.skipped,
            settings=self.setting_records,
            provenance=describe_machine() | {"invocation": invocation},
        )


def make_plan(sweep: Sweep, studies: list[Study], data_dir: Path | None) -> Plan:
    if data_dir and not data_dir.is_dir():
        raise InputError(
            f"The data folder {data_dir} is not a folder that exists. Point --data-dir (or "
            "HARNESS_DATA_DIR) at the folder that holds the archives, or leave it out to download."
        )
    plan = Plan(sweep)
    for study in studies:
        try:
            dataset = load_dataset(study.entry, data_dir, study.protocol.split == "temporal")
        except MissingDataError as error:
            if not study.entry.optional:
                raise
            plan.skipped[study.entry.name] = str(error)
            logging.getLogger("harness").warning("Skipping an optional data set. %s", error)
        else:
            _add_study(plan, study, dataset)
    if not plan.datasets:
        raise MissingDataError(
            "None of the sweep's data sets is there, so there is nothing to run."
        )
    plan.fits = list({fit.id: fit for fit in plan.fits}.values())
    return plan


def _add_study(plan: Plan, study: Study, dataset: Dataset) -> None:
    name, size = study.entry.name, len(dataset.interactions)
    protocol, notes = settle_protocol(study.protocol, dataset, name)
    notes = [*dataset.notes, *notes]
    points = Counter(setting.entry.shown for setting in study.settings)
    for setting in study.settings:
        label = setting.entry.shown
        recipe = Recipe(
            dataset=name,
            label=label,
            model=setting.model,
            params=setting.params,
            protocol=protocol,
            seed=plan.sweep.seed,
            fingerprint=dataset.fingerprint,
            interactions=size,
            contested=points[label] > 1,
        ).with_params(setting.params, dataset.schema)
        fits, searches = [Fit(recipe, repeat) for repeat in range(plan.sweep.repeats)], []
        if plan.sweep.search and setting.space:
            searches = plan_searches(recipe, plan.sweep.search, setting.space, len(fits))
            plan.searches |= {search.id: search for search in searches}
            fits = [fit for search in searches for fit in search.fits]
        plan.fits += fits
        if why := recipe.refusal(plan.sweep.resources.memory_gb):
            plan.refused |= dict.fromkeys((fit.id for fit in fits), why)
            notes.append(f"{label} is skipped: {why}")
        plan.setting_records.append(
            SettingRecord(
                dataset=name,
                model=label,
                model_name=setting.entry.name,
                params=setting.params.model_dump(mode="json"),
                defaults=setting.params == setting.model.Params(),
                reconstruction=setting.model.reconstruction,
                fit_ids=[fit.id for fit in fits],
                space=setting.space,
                search_ids=[search.id for search in searches],
            )
        )
        notes += [f"{label}: {note}" for note in setting.model.notes(dataset.schema)]
    plan.datasets[name] = dataset
    plan.dataset_records.append(
        DatasetRecord(
            name=name,
            fingerprint=dataset.fingerprint,
            users=len(dataset.schema.users),
            items=len(dataset.schema.items),
            interactions=size,
            protocol=protocol,
            credit=credit_for(study.entry),
            synthetic=name == "synthetic" and not study.entry.is_own,
            notes=list(dict.fromkeys(notes)),
        )
    )
