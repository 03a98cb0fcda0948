"""The schema of a sweep file. Models' parameters are checked later, against the models."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from harness.config.published import Published
from harness.config.section import Section

_SELECTION = {
    "ranking": ("ndcg@10", r"(hr|ndcg)@[1-9][0-9]*", "hr@K or ndcg@K, such as ndcg@10"),
    "rating": ("rmse", r"rmse|mae", "rmse or mae"),
}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_entry(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _without_repeats(values: list[Any]) -> list[Any]:
    for n, value in enumerate(values):
        if value in values[:n]:
            raise ValueError(f"{value} is listed twice")
    return values


Values = Annotated[
    list[Any], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_without_repeats)
]


class Protocol(Section):
    task: Literal["ranking", "rating"]
    split: Literal["latest", "random", "given"] | None = None  # None: by what the data have
    candidates: PositiveInt = 99
    k: Annotated[list[PositiveInt], Field(min_length=1), BeforeValidator(_as_list)] = [10]
    full: bool = True
    select: str = Field("", validate_default=True)
    refit: bool = True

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
        if self.task == "rating":
            if self.split == "latest":
                raise ValueError("the rating task has no split: latest. Use random or given")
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


class Columns(Section):
    """Names in a header, or positions from 0."""

    user: NonNegativeInt | str
    item: NonNegativeInt | str
    rating: NonNegativeInt | str | None = None
    time: NonNegativeInt | str | None = None


class Generator(Section):
    """The size and shape of the `synthetic` data set."""

    users: PositiveInt = 850
    items: PositiveInt = 550
    interactions: PositiveInt = 7500
    signal: Annotated[float, Field(ge=0, le=1)] = 0.95
    skew: NonNegativeFloat = 0.5
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.users <= self.interactions <= self.users * self.items // 2:
            raise ValueError("interactions must lie between users and half of users × items")
        return self


class DatasetEntry(Section):
    name: str
    params: dict[str, Any] = {}
    protocol: dict[str, Any] = {}
    exclude: Annotated[list[str], BeforeValidator(_as_list)] = []
    optional: bool = False
    word_vectors: Path | None = None
    generator: Generator | None = None
    train: Path | None = None
    test: Path | None = None
    negatives: Path | None = None
    columns: Columns | None = None

    @model_validator(mode="after")
    def _generator_is_for_synthetic(self) -> Self:
        if self.generator and self.name != "synthetic":
            raise ValueError("only the data set 'synthetic' takes a generator")
        return self

    @model_validator(mode="after")
    def _files_come_together(self) -> Self:
        files = [self.train, self.test]
        if any([*files, self.negatives, self.columns]) and not all(files):
            raise ValueError("a data set of your own needs both a train and a test file")
        return self

    def relative_to(self, folder: Path) -> Self:
        """With its paths made absolute, from the sweep file's folder."""
        paths = {name: value for name, value in self if isinstance(value, Path)}
        return self.model_copy(
            update={name: (folder / path.expanduser()).resolve() for name, path in paths.items()}
        )


class ModelEntry(Section):
    name: str
    label: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    params: dict[str, Any] = {}

    @property
    def shown(self) -> str:
        return self.label or self.name


class Resources(Section):
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt | None = None
    memory_gb: PositiveFloat = 8
    cohort_size: PositiveInt | None = None
    compile: Literal["auto", True, False] = "auto"


class Sweep(Section):
    name: Annotated[str, Field(coerce_numbers_to_str=True)]
    protocol: Protocol
    datasets: Annotated[
        list[Annotated[DatasetEntry, BeforeValidator(_as_entry)]],
        Field(min_length=1),
        BeforeValidator(_as_list),
    ]
    models: Annotated[
        list[Annotated[ModelEntry, BeforeValidator(_as_entry)]],
        Field(min_length=1),
        BeforeValidator(_as_list),
    ]
    params: dict[str, Any] = {}
    grid: dict[str, Values] = {}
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
