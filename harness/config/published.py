"""The schema of a sweep's `published` block: a paper's figures, for the report to show.

Its data sets and models are not checked against the sweep's, since `--set` and `--demo` change
those. The report says which figures had nothing to stand beside.
"""

import re
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from harness.config.section import Section

_ERRORS = {"rmse", "mae"}


class PublishedRow(Section):
    dataset: str
    model: str  # a name or a label
    also: list[str] = []  # other models that the same figures stand beside
    params: dict[str, Any] = {}  # picks among the model's settings
    metrics: Annotated[dict[str, NonNegativeFloat], Field(min_length=1)]

    @field_validator("metrics")
    @classmethod
    def _are_metrics(cls, metrics: dict[str, float]) -> dict[str, float]:
        metrics = {name.lower(): value for name, value in metrics.items()}
        for name, value in metrics.items():
            if name in _ERRORS:
                continue
            if not re.fullmatch(r"(full_)?(hr|ndcg)@[1-9][0-9]*", name):
                raise ValueError(f"'{name}' is no metric. Use rmse, mae, hr@K or ndcg@K")
            if value > 1:
                raise ValueError(f"{name} cannot be {value:g}. Give a fraction, not a percentage")
        return metrics


class Published(Section):
    source: Annotated[str, Field(min_length=1)]
    scale: PositiveFloat = 1.0  # the figures are errors in the data's unit, divided by this
    unit: str = "ratings"
    note: str = ""
    rows: Annotated[list[PublishedRow], Field(min_length=1)]

    @model_validator(mode="after")
    def _only_errors_have_a_scale(self) -> Self:
        if self.scale != 1 and any(set(row.metrics) - _ERRORS for row in self.rows):
            raise ValueError("only rmse and mae can have a scale")
        return self
