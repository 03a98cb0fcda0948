"""The schema of a sweep's `published` block: a paper's figures, for the report to show.

Its data sets and models are not checked against the sweep's, since `--set` and `--demo` change
those. The report says which figures had nothing to stand beside.
"""

from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from harness.config.section import Section
from harness.errors import InputError
from harness.metrics import find

_ROUNDING = 1e-12


class PublishedRow(Section):
    dataset: str
    model: str  # a name or a label
    also: list[str] = []  # other models that the same figures stand beside
    params: dict[str, Any] = {}  # picks among the model's settings
    metrics: Annotated[dict[str, NonNegativeFloat], Field(min_length=1)]
    tolerance: dict[str, NonNegativeFloat] = {}  # how far a measured mean may be from a figure
    at_least: dict[str, NonNegativeFloat] = {}  # floors, in the place of a tolerance

    @model_validator(mode="before")
    @classmethod
    def _spread_one_tolerance(cls, data: Any) -> Any:
        """A single number serves every metric that has no floor."""
        if not isinstance(data, dict) or isinstance(data.get("tolerance", {}), dict):
            return data
        metrics, floors = (
            [str(name).lower() for name in names] if isinstance(names, dict) else []
            for names in (data.get("metrics"), data.get("at_least"))
        )
        names = [name for name in metrics if name not in floors]
        return data | {"tolerance": dict.fromkeys(names, data["tolerance"])}

    @field_validator("metrics", "tolerance", "at_least")
    @classmethod
    def _are_metrics(cls, metrics: dict[str, float]) -> dict[str, float]:
        try:
            columns = {find(name): value for name, value in metrics.items()}
        except InputError as error:
            raise ValueError(str(error)) from None
        for column, value in columns.items():
            if column.metric.needs == "ranks" and value > 1:
                raise ValueError(
                    f"{column.name} cannot be {value:g}. Give a fraction, not a percentage"
                )
        return {column.name: value for column, value in columns.items()}

    @model_validator(mode="after")
    def _limits_belong_to_figures(self) -> Self:
        for name in (*self.tolerance, *self.at_least):
            if name not in self.metrics:
                raise ValueError(f"{name} has a limit, but no figure under metrics")
            if name in self.tolerance and name in self.at_least:
                raise ValueError(f"{name} has both a tolerance and a floor. Keep one")
            if name in self.at_least and find(name).sign < 0:
                raise ValueError(f"a lower {name} is better, so give it a tolerance, not a floor")
        return self

    @property
    def has_limits(self) -> bool:
        return bool(self.tolerance or self.at_least)

    def accepts(self, metric: str, measured: float) -> bool | None:
        """Whether a mean, on the printed scale, is within the metric's limit. None without one."""
        if metric in self.at_least:
            return measured >= self.at_least[metric] - _ROUNDING
        if metric in self.tolerance:
            return abs(measured - self.metrics[metric]) <= self.tolerance[metric] + _ROUNDING
        return None


class Published(Section):
    source: Annotated[str, Field(min_length=1)]
    reference: bool = False  # the figures were measured with another tool, and are in no paper
    scale: PositiveFloat = 1.0  # the figures are errors in the data's unit, divided by this
    unit: str = "ratings"
    note: str = ""
    rows: Annotated[list[PublishedRow], Field(min_length=1)]

    @model_validator(mode="after")
    def _only_errors_have_a_scale(self) -> Self:
        tasks = {find(name).metric.task for row in self.rows for name in row.metrics}
        if self.scale != 1 and "ranking" in tasks:
            raise ValueError("only rmse and mae can have a scale")
        return self
