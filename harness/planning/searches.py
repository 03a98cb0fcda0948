"""A search as it is known before it runs, and the fits that wait for its choice."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from math import inf, prod

from harness.config.search import SearchOptions
from harness.config.space import Range, Space
from harness.planning.fits import Fit, Recipe
from harness.system.digests import digest

SEARCH_VERSION = 2
"""Raise it whenever a change to `harness.search` changes what a search would choose."""


@dataclass(frozen=True, eq=False)
class SearchPlan:
    """It runs on the validation data of its first fit's repeat, and goes by that fit's id."""

    options: SearchOptions  # with this model's own space
    fits: list[Fit]  # at the starting setting, which the choice replaces

    @property
    def id(self) -> str:
        return self.fits[0].id


def plan_searches(
    recipe: Recipe, options: SearchOptions, space: Space, repeats: int, memory_gb: float
) -> list[SearchPlan]:
    options = options.model_copy(update={"space": space})
    shared = options.scope == "shared"
    runs = options.trials * (1 if shared else repeats) + repeats
    shapes = prod(
        inf if isinstance(d, Range) else len(d)
        for name, d in space.items()
        if name not in recipe.per_fit
    )
    recipe = replace(recipe, contested=True, search_seconds=runs * recipe.training_seconds / shapes)
    # The limit on memory decides which candidates are refused.
    deciding = version("optuna"), options.model_dump(mode="json"), memory_gb
    identity = digest(SEARCH_VERSION, recipe.identity, *deciding)
    fits = [Fit(recipe, repeat, search=identity) for repeat in range(repeats)]
    return [SearchPlan(options, fits)] if shared else [SearchPlan(options, [fit]) for fit in fits]
