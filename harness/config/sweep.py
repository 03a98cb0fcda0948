"""The schema of a sweep file. Models' parameters are checked later, against the models."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from harness.config.datasets import DatasetEntry
from harness.config.published import Published
from harness.config.search import ModelSearch, SearchOptions, as_model_search
from harness.config.section import Section, as_list
from harness.errors import InputError

_SELECTION = {
    "ranking": ("ndcg@10", r"(hr|ndcg)@[1-9][0-9]*", "hr@K or ndcg@K, such as ndcg@10"),
    "rating": ("rmse", r"rmse|mae", "rmse or mae"),
}


def _as_entry(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _without_repeats(values: list[Any]) -> list[Any]:
    for n, value in enumerate(values):
        if value in values[:n]:
            raise ValueError(f"{value} is listed twice")
    return values


Values = Annotated[
    list[Any], Field(min_length=1), BeforeValidator(as_list), AfterValidator(_without_repeats)
]


class Protocol(Section):
    task: Literal["ranking", "rating"]
    split: Literal["latest", "random", "temporal", "given"] | None = None  # None: by the data
    cut: int | datetime | None = None  # the first time that a temporal split tests
    candidates: PositiveInt = 99
    k: Annotated[list[PositiveInt], Field(min_length=1), BeforeValidator(as_list)] = [10]
    full: bool = True
    select: str = Field("", validate_default=True)
    refit: bool = True

    @field_validator("cut", mode="before")
    @classmethod
    def _is_a_time(cls, cut: Any) -> int | datetime | None:
        if cut is None or type(cut) is int:
            return cut
        try:
            return datetime.fromisoformat(str(cut))
        except ValueError:
            raise ValueError(
                f"expected a whole number or a date such as 2024-03-01, not {cut}"
            ) from None

    @model_serializer(mode="wrap")
    def _without_an_unused_cut(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that it plays no part in the ids of other splits' fits."""
        return {key: value for key, value in dump(self).items() if (key, value) != ("cut", None)}

    @field_validator("k")
    @classmethod
    def _sort(cls, cutoffs: list[int]) -> list[int]:
        return sorted(set(cutoffs))

    @field_validator("select")
    @classmethod
    def _is_a_metric_of_the_task(cls, name: str, info: ValidationInfo) -> str:
        if "task" not in info.data:  # that has an error of its own
            return name
        default, pattern, choices = _SELECTION[info.data["task"]]
        if name and not re.fullmatch(pattern, name.lower()):
            raise ValueError(f"cannot select on '{name}'. Use {choices}")
        return name.lower() or default

    @model_validator(mode="after")
    def _keys_suit_the_task(self) -> Self:
        if self.cut is not None and self.split != "temporal":
            raise ValueError("cut belongs to split: temporal")
        if self.task == "rating":
            if self.split == "latest":
                raise ValueError("the rating task has no split: latest. Use random or temporal")
            for name in ("candidates", "k", "full"):
                if getattr(self, name) != Protocol.model_fields[name].default:
                    raise ValueError(f"{name} belongs to the ranking task")
        return self

    @property
    def metrics(self) -> list[str]:
        """The test metrics, by their column names."""
        if self.task == "rating":
            return ["rmse", "mae"]
        prefixes = ["", "full_"] if self.full else [""]
        return [f"{p}{name}@{k}" for p in prefixes for k in self.k for name in ("hr", "ndcg")]

    @property
    def sign(self) -> int:
        """Times this, a higher metric is better."""
        return -1 if self.task == "rating" else 1


class ModelEntry(Section):
    name: str
    label: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    params: dict[str, Any] = {}
    search: Annotated[ModelSearch, BeforeValidator(as_model_search)] = ModelSearch()

    @property
    def shown(self) -> str:
        return self.label or self.name.rpartition(":")[2]


class Resources(Section):
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    memory_gb: PositiveFloat = 8
    cohort_size: PositiveInt | None = None
    compile: Literal["auto", True, False] = "auto"

    def check(self, cores: int, gpus: int) -> None:
        """Ray would leave a request that it cannot meet waiting for ever."""
        for key, asked, found in ("cpus", self.cpus, cores), ("gpus", self.gpus, gpus):
            if asked and asked > found:
                raise InputError(f"resources.{key} is {asked}, but there are {found}. Lower it.")


class Sweep(Section):
    name: Annotated[str, Field(coerce_numbers_to_str=True)]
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
    published: list[Published] = []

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
