"""Loads a sweep's data sets and lists its fits. Bad input ends here, before Ray starts."""

import logging
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.baselines.outside import Outside
from harness.config.protocol import Protocol
from harness.config.sweep import Sweep
from harness.data.dataset import Dataset
from harness.data.loading import credit_for, load_dataset
from harness.data.schema import Interactions
from harness.errors import InputError, MissingDataError
from harness.planning.costs import count_scored
from harness.planning.fits import Fit, Recipe
from harness.planning.outside import outside_fits
from harness.planning.resolving import Study
from harness.planning.searches import SearchPlan, plan_searches
from harness.planning.spaces import starting_params
from harness.protocol.splits import settle_protocol
from harness.store.manifest import DatasetRecord, Manifest, SettingRecord, describe_machine

_NO_ORDER = (
    "it needs the order of a user's history, which a random split or data without times lack. "
    "Use split: latest, with a time column or order: file"
)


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
            temporal = study.protocol.split == "temporal"
            dataset = load_dataset(study.entry, data_dir, temporal, study.protocol.cut)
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
    notes, sweep = [*dataset.notes, *notes], plan.sweep
    _check_metrics(protocol, "lists" in sweep.keep, name)
    ordered = protocol.split != "random" and dataset.interactions.time is not None
    scored = count_scored(dataset, protocol)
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
            scored=scored,
            contested=points[label] > 1,
            keep=frozenset(sweep.keep) - (set() if protocol.task == "ranking" else {"lists"}),
        ).with_params(starting_params(setting.params, setting.space, label), dataset.schema)
        fits, searches = [Fit(recipe, repeat) for repeat in range(plan.sweep.repeats)], []
        if plan.sweep.search and setting.space:
            searches = plan_searches(
                recipe, plan.sweep.search, setting.space, len(fits), sweep.resources.memory_gb
            )
            plan.searches |= {search.id: search for search in searches}
            fits = [fit for search in searches for fit in search.fits]
        unfit = _NO_ORDER if setting.model.needs_order and not ordered else None
        if setting.model is Outside and study.base:
            fits, remarks = outside_fits(recipe, dataset, sweep.repeats, study.base)
            notes += [f"{label}: {remark}" for remark in remarks]
        elif setting.model is Outside:
            unfit = "its lists are not of a demo's data"
        plan.fits += fits
        if why := unfit or recipe.refusal(plan.sweep.resources.memory_gb):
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
        notes += [f"{label}: {note}" for note in setting.model.notes(deepcopy(dataset.schema))]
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
            tied_share=_tied_share(dataset.interactions),
            repeats=dataset.repeats,
        )
    )


def _check_metrics(protocol: Protocol, lists: bool, name: str) -> None:
    if lists and protocol.task == "ranking" and not protocol.full:
        raise InputError(f"{name}: keep: [lists] needs the full catalogue, and full is false.")
    for column in map(protocol.find, [*protocol.columns, protocol.select]):
        if why := protocol.obstacle(column, lists):
            raise InputError(f"{name}: protocol: {why}.")


def _tied_share(rows: Interactions) -> float | None:
    if rows.time is None:
        return None
    # A pair's hash stands for it, since sorting one key is several times as fast as sorting two.
    keys = np.sort(
        rows.time.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + rows.user.astype(np.uint64)
    )
    tied = np.append(keys[1:] == keys[:-1], False)
    return float((tied | np.roll(tied, 1)).mean())
