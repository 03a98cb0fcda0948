"""The schema of a sweep's `search` block, and of a model entry's."""

from typing import Any, Literal

from pydantic import PositiveInt

from harness.config.section import Section, as_switch
from harness.config.space import Space


class SearchOptions(Section):
    trials: PositiveInt = 30  # candidates in each search, the starting setting among them
    scope: Literal["repeat", "shared"] = "repeat"
    batch: PositiveInt = 8
    prune: bool = True
    space: Space = {}  # for every model that has the parameter


class ModelSearch(Section):
    """It has no budget of its own, since every model gets the same."""

    enabled: bool = True
    space: Space | None = None  # in place of any other


def as_model_search(value: Any) -> Any:
    value = as_switch(value)
    return {"enabled": value} if isinstance(value, bool) else value
