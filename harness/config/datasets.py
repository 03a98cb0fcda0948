"""The schema of a sweep file's data set entries."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from harness.config.section import Section, as_list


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
    exclude: Annotated[list[str], BeforeValidator(as_list)] = []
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
