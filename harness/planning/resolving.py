"""From a sweep file, `--set` and `--demo` to each model's resolved settings on each data set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from harness.config.datasets import DatasetEntry
from harness.config.protocol import Protocol
from harness.config.reading import find_sweep, read_sweep, with_overrides
from harness.config.space import Space
from harness.config.sweep import ModelEntry, Sweep
from harness.contract import Model, Params
from harness.data.loading import DATASETS
from harness.errors import InputError, suggest
from harness.planning.own_models import forget_own_models
from harness.planning.registry import find_model
from harness.planning.spaces import resolve_space

MOST_SETTINGS = 100_000
MOST_FITS = 1_000_000  # with the candidates of searches

DEMO_REPEATS = 3
DEMO_SEARCH = {"trials": 8, "batch": 4}
# Larger steps and starting weights than the papers', so that a few short epochs are enough.
DEMO_PARAMS: dict[str, dict[str, float]] = {
    "ranking": {"dim": 24, "epochs": 14, "patience": 4, "lr": 0.003, "init_std": 0.17},
    "rating": {"epochs": 14, "patience": 4, "steps": 100},
}


@dataclass(frozen=True)
class Setting:
    """One model entry at one point of the grid."""

    entry: ModelEntry
    model: type[Model]
    params: Params
    space: Space  # what is searched, starting from `params`


@dataclass(frozen=True)
class Study:
    """All that a sweep asks of one data set."""

    entry: DatasetEntry
    protocol: Protocol
    settings: list[Setting]
    base: Path | None  # where the paths of `outside` start. None in a demo, which has no lists


def load_sweep(
    name: str | Path, overrides: Mapping[str, Any], demo: bool = False
) -> tuple[Sweep, list[Study]]:
    path = find_sweep(name)
    where = f"{path} (with --set)" if overrides else str(path)
    raw = with_overrides(read_sweep(path), overrides)
    sweep = Sweep.parse(raw, where)
    base = sweep.base(path)
    forget_own_models()
    models = {m.shown: find_model(m.name, f"{where}: models", base) for m in sweep.models}
    studies = _resolve(sweep, models, base, where)
    if not any(key.partition(".")[0] == "models" for key in overrides):
        _check_names(sweep.report.labels, set(models), f"{where}: report: the sweep has no model")
    if demo:  # after the checks above, so that a demo also vouches for the full sweep
        known, smaller = _parameters(models.values()), DEMO_PARAMS[sweep.protocol.task]
        if sweep.search:
            known.discard("lr")  # a value would take it out of the search
            budget = {key: min(getattr(sweep.search, key), n) for key, n in DEMO_SEARCH.items()}
            space = {k: v for k, v in sweep.search.space.items() if k != "dim"}  # one small shape
            raw = raw | {"search": raw["search"] | budget | {"space": space}}
        small = {
            "protocol": raw["protocol"]
            | {"cut": None}
            | ({"split": None} if sweep.protocol.split == "given" else {}),
            "datasets": ["synthetic"],
            "repeats": min(sweep.repeats, DEMO_REPEATS),
            "params": sweep.params | {k: v for k, v in smaller.items() if k in known},
        }
        sweep = Sweep.parse(with_overrides(raw | small, overrides), where)
        studies = [replace(study, base=None) for study in _resolve(sweep, models, base, where)]
    return sweep, studies


def _parameters(models: Iterable[type[Model]]) -> set[str]:
    return {name for model in models for name in model.Params.model_fields}


def _check_names(given: Iterable[str], valid: set[str], problem: str) -> None:
    for name in given:
        if name not in valid:
            raise InputError(f"{problem} '{name}'. {suggest(name, valid)}")


def _check_size(sweep: Sweep, models: dict[str, type[Model]], where: str) -> None:
    """From the numbers alone, before anything is listed."""
    settings = len(sweep.datasets) * sum(
        prod(len(values) for name, values in sweep.grid.items() if name in _parameters([model]))
        for model in models.values()
    )
    fits = sweep.repeats
    if sweep.search:
        fits += sweep.search.trials * (1 if sweep.search.scope == "shared" else sweep.repeats)
    for count, limit, what, advice in (
        (settings, MOST_SETTINGS, "settings", "Make the grid smaller, or use a search"),
        (settings * fits, MOST_FITS, "fits", "Lower repeats, the grid or search.trials"),
    ):
        if count > limit:
            raise InputError(
                f"{where}: {count:,} {what} are over the limit of {limit:,}. {advice}."
            )


def _resolve(sweep: Sweep, models: dict[str, type[Model]], base: Path, where: str) -> list[Study]:
    known, unused = _parameters(models.values()), "no listed model has the parameter"
    _check_names(sweep.params, known, f"{where}: params: {unused}")
    _check_names(sweep.grid, known, f"{where}: grid: {unused}")
    _check_names(sweep.search.space if sweep.search else (), known, f"{where}: search: {unused}")
    for model in sweep.models:
        own = _parameters([models[model.shown]])
        _check_names(model.params, own, f"{where}: models: {model.shown} has no parameter")
    listed = {name for model in sweep.models for name in (model.name, model.shown)}
    _check_size(sweep, models, where)

    studies = []
    for entry in sweep.datasets:
        if not entry.is_own:
            _check_names([entry.name], set(DATASETS), f"{where}: datasets: unknown data set")
        here = f"{where}: datasets: {entry.name}"
        _check_names(entry.params, known, f"{here}: params: {unused}")
        _check_names(entry.exclude, listed, f"{here}: exclude: the sweep lists no model")
        protocol = sweep.protocol.changed(f"{here}: protocol", entry.protocol).relative_to(base)
        settings = [
            setting
            for model in sweep.models
            if not {model.name, model.shown} & set(entry.exclude)
            for setting in _settings(sweep, entry, model, models[model.shown], where)
        ]
        if not settings:
            raise InputError(f"{here}: exclude leaves no model to run.")
        for setting in settings:
            if setting.model.task != protocol.task:
                raise InputError(
                    f"{where}: models: {setting.entry.shown} is a {setting.model.task} model, and "
                    f"the task on {entry.name} is {protocol.task}."
                )
        studies.append(Study(entry.relative_to(base), protocol, settings, base))
    return studies


def _settings(
    sweep: Sweep, dataset: DatasetEntry, entry: ModelEntry, model: type[Model], where: str
) -> list[Setting]:
    """The model at each point of the part of the grid that it has parameters for."""
    own = model.Params.model_fields
    fixed = {k: v for k, v in (sweep.params | dataset.params | entry.params).items() if k in own}
    grid = {name: values for name, values in sweep.grid.items() if name in own}
    found: list[Setting] = []
    seen = set()
    for point in product(*grid.values()):
        values = fixed | dict(zip(grid, point, strict=True))
        params = model.Params.parse(values, f"{where}: parameters of {entry.shown}")
        if (key := params.model_dump_json()) not in seen:  # 1e-3 and 0.001 are one setting
            seen.add(key)
            space = resolve_space(sweep, dataset, entry, model, params, where)
            found.append(Setting(entry, model, params, space))
    return found
