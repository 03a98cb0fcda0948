"""A search space: for each parameter, a range of numbers or a list of choices."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from harness.config.section import Section, as_list


class Range(Section):
    """Both ends are included. `whole` is set for any parameter that takes whole numbers."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.log and self.low <= 0:
            raise ValueError("with log: true, low must be above 0")
        if self.whole and (self.low % 1 or self.high % 1):
            raise ValueError("with whole: true, low and high must be whole numbers")
        return self

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + " (log)" * self.log


def _kind(value: Any) -> str:
    return "range" if isinstance(value, dict | Range) else "choices"


Dimension = Annotated[
    Annotated[Range, Tag("range")]
    | Annotated[list[Any], Field(min_length=1), BeforeValidator(as_list), Tag("choices")],
    Discriminator(_kind),
]
Space = dict[str, Dimension]
