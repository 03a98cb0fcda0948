"""The schema of a sweep file's data set entries."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    field_validator,
    model_validator,
)

from harness.config.section import Section, as_list
from harness.config.yaml_text import Typed

MAX_ROWS = 50_000_000
PARTS = ("train", "validation", "test")  # of a given split, earliest first


def without_frames(value: Any) -> Any:
    """`value`, with a description in place of each DataFrame, so that a record holds no rows.

    Paths become text, and so does a number such as 1.10, which a record would shorten.
    """
    if isinstance(value, pd.DataFrame):
        return f"<DataFrame of {len(value):,} rows>"
    if isinstance(value, dict):
        return {key: without_frames(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [without_frames(inner) for inner in value]
    return str(value) if isinstance(value, Path | Typed) else value


def _as_text(value: Any) -> Any:
    """A number where a name is due is that name, as it was typed."""
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _as_input(value: Any) -> Path | pd.DataFrame:
    value = _as_text(value)
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, str | Path) and str(value).strip() and "\0" not in str(value):
        return Path(value)
    raise ValueError("expected the path of a file or, from Python, a pandas DataFrame")


def _as_place(value: Any) -> int | str:
    value = value if type(value) is int else _as_text(value)
    if (type(value) is int and value >= 0) or (isinstance(value, str) and value.strip()):
        return value
    raise ValueError(f"expected a column's name or its position from 0, not {value!r}")


Input = Annotated[Path | pd.DataFrame, PlainValidator(_as_input), PlainSerializer(without_frames)]
FilePath = Annotated[Path, BeforeValidator(_as_text)]
Place = Annotated[int | str, PlainValidator(_as_place)]
Places = Annotated[list[Place], BeforeValidator(as_list)]


class Columns(Section):
    """Names in a header, or positions from 0."""

    user: Place
    item: Place
    rating: Place | None = None
    time: Place | None = None


class Dialect(Section):
    """How a table is written. What is left out is worked out from the table."""

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    quotes: bool | None = None
    missing: Annotated[
        list[Annotated[str, BeforeValidator(_as_text)]], BeforeValidator(as_list)
    ] = []

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding, as cp1252 and utf-16 are") from None
        return name

    @field_validator("separator")
    @classmethod
    def _is_a_separator(cls, mark: str | None) -> str | None:
        if mark in (None, "::") or (
            mark and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
        ):
            return mark
        raise ValueError('expected one ASCII character, such as ";" or "\\t", or "::"')

    def relative_to(self, folder: Path) -> Self:
        """With its paths made absolute, from the sweep file's folder."""
        changes: dict[str, object] = {}
        for name, value in self:
            if isinstance(value, Path):
                path = folder / value.expanduser()  # a link keeps its name, which tells its format
                changes[name] = path.parent.resolve() / path.name
            elif isinstance(value, Dialect):
                changes[name] = value.relative_to(folder)
        return self.model_copy(update=changes)


class AttributeTable(Dialect):
    """A table with a row per user, or per item."""

    path: Input
    id: Place | None = None
    categorical: Places = []
    numeric: Places = []
    multi: Places = []
    text: Places = []
    multi_separator: Annotated[str, Field(min_length=1)] | None = None


class MinInteractions(Section):
    user: PositiveInt = 1
    item: PositiveInt = 1


class Generator(Section):
    """The size and shape of the `synthetic` data set."""

    users: PositiveInt = 850
    items: Annotated[int, Field(gt=0, le=MAX_ROWS)] = 550
    interactions: Annotated[int, Field(gt=0, le=MAX_ROWS)] = 7500
    signal: Annotated[float, Field(ge=0, le=1)] = 0.95
    skew: NonNegativeFloat = 0.5
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.users <= self.interactions <= self.users * self.items // 2:
            raise ValueError("interactions must lie between users and half of users × items")
        return self


class DatasetEntry(Dialect):
    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
    params: dict[str, Any] = {}
    protocol: dict[str, Any] = {}
    exclude: Annotated[list[str], BeforeValidator(as_list)] = []
    optional: bool = False
    word_vectors: FilePath | None = None
    generator: Generator | None = None
    min_rating: float | None = None
    min_interactions: MinInteractions | None = None

    interactions: Input | None = None
    train: Input | None = None
    validation: Input | None = None
    test: Input | None = None
    negatives: FilePath | None = None
    columns: Columns | None = None
    layout: Literal["rows", "lists"] = "rows"
    order: Literal["time", "file"] = "time"
    time_format: str | None = None
    drop_missing_ids: bool = False
    users: AttributeTable | None = None
    items: AttributeTable | None = None

    @field_validator("users", "items", mode="before")
    @classmethod
    def _a_path_will_do(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path | pd.DataFrame) else value

    @field_validator("min_interactions", mode="before")
    @classmethod
    def _a_number_is_for_both_sides(cls, value: Any) -> Any:
        return (
            value
            if isinstance(value, dict | MinInteractions | None)
            else {"user": value, "item": value}
        )

    @property
    def is_own(self) -> bool:
        return self.interactions is not None or self.train is not None

    @property
    def inputs(self) -> dict[str, Path | pd.DataFrame]:
        """The user's own files and DataFrames, by their keys."""
        found = {key: getattr(self, key) for key in ("interactions", *PARTS, "negatives")}
        found |= {key: side.path for key in ("users", "items") if (side := getattr(self, key))}
        return {key: value for key, value in found.items() if value is not None}

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.generator and (self.name != "synthetic" or self.is_own):
            raise ValueError("only the built-in data set 'synthetic' takes a generator")
        if given := self.inputs.keys() & {*PARTS, "negatives"}:
            if self.interactions is not None:
                raise ValueError("give either interactions, or train and test")
            if not given >= {"train", "test"}:
                raise ValueError("a given split needs both a train and a test file")
            if self.min_interactions or (self.negatives and self.min_rating is not None):
                raise ValueError("that filter would change the given split. Filter the files")
        if self.order == "file" and self.columns and self.columns.time is not None:
            raise ValueError("order: file stands in for times. Leave out either it or columns.time")
        reading = "columns", "layout", "order", "time_format", "drop_missing_ids", "users", "items"
        for key in (*reading, *Dialect.model_fields):
            if not self.is_own and getattr(self, key) != DatasetEntry.model_fields[key].default:
                raise ValueError(f"{key} needs interactions, or both a train and a test file")
        return self
