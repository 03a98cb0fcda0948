"""The schema of a sweep file. Models' parameters are checked later, against the models."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    field_validator,
)

from harness.config.datasets import DatasetEntry
from harness.config.protocol import Protocol
from harness.config.published import Published
from harness.config.report import ReportOptions
from harness.config.search import ModelSearch, SearchOptions, as_model_search
from harness.config.section import Section, as_list, as_switch
from harness.errors import InputError

_MOST_VALUES = 10_000


def _as_entry(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _without_repeats(values: list[Any]) -> list[Any]:
    if len(values) > _MOST_VALUES:
        raise ValueError(f"there are {len(values):,} entries, and the limit is {_MOST_VALUES:,}")
    for n, value in enumerate(values):
        if value in values[:n]:
            raise ValueError(f"{value} is listed twice")
    return values


Values = Annotated[
    list[Any], Field(min_length=1), BeforeValidator(as_list), AfterValidator(_without_repeats)
]


class ModelEntry(Section):
    name: str
    label: Annotated[str, Field(min_length=1)] | None = None
    params: dict[str, Any] = {}
    search: Annotated[ModelSearch, BeforeValidator(as_model_search)] = ModelSearch()

    @property
    def shown(self) -> str:
        return self.label or self.name.rpartition(":")[2]


class Resources(Section):
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    memory_gb: PositiveFloat = 8
    fit_minutes: PositiveFloat | None = None
    cohort_size: PositiveInt | None = None
    compile: Annotated[Literal["auto", True, False], BeforeValidator(as_switch)] = "auto"

    def check(self, cores: int, gpus: int) -> None:
        """Ray would leave a request that it cannot meet waiting for ever."""
        for key, asked, found in ("cpus", self.cpus, cores), ("gpus", self.gpus, gpus):
            if asked and asked > found:
                raise InputError(f"resources.{key} is {asked}, but there are {found}. Lower it.")


class Sweep(Section):
    name: str
    protocol: Protocol
    datasets: Annotated[
        list[Annotated[DatasetEntry, BeforeValidator(_as_entry)]],
        Field(min_length=1),
        BeforeValidator(as_list),
    ]
    models: Annotated[
        list[Annotated[ModelEntry, BeforeValidator(_as_entry)]],
        Field(min_length=1),
        BeforeValidator(as_list),
    ]
    params: dict[str, Any] = {}
    grid: dict[str, Values] = {}
    search: SearchOptions | None = None
    repeats: PositiveInt = 20
    seed: StrictInt = 0
    resources: Resources = Resources()
    keep: Annotated[list[Literal["lists", "models"]], BeforeValidator(as_list)] = []
    report: ReportOptions = ReportOptions()
    published: list[Published] = []
    paths_from: Path | None = None  # where relative paths start, if not at the sweep file

    def base(self, file: Path) -> Path:
        """Where its relative paths start, if it was read from `file`."""
        return file.parent / (self.paths_from or Path()).expanduser()

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        if not name.strip(". ") or re.search(r"[/\\\x00-\x1f]", name):
            raise ValueError(f"{name!r} cannot name a folder. Leave out slashes")
        return name

    @field_validator("datasets")
    @classmethod
    def _datasets_differ(cls, entries: list[DatasetEntry]) -> list[DatasetEntry]:
        _without_repeats([entry.name for entry in entries])
        return entries

    @field_validator("models")
    @classmethod
    def _labels_differ(cls, entries: list[ModelEntry]) -> list[ModelEntry]:
        try:
            _without_repeats([entry.shown for entry in entries])
        except ValueError as error:
            raise ValueError(f"{error}. Give each entry a label of its own") from None
        return entries
