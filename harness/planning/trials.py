"""The units of work. A cohort is a set of same-shaped fits; a trial is cohorts on one device."""

from dataclasses import dataclass
from typing import Literal

from harness.planning.fits import Fit, Recipe

Device = Literal["cpu", "cuda"]

SPEED: dict[Device, float] = {"cpu": 1, "cuda": 100}
"""A rough rate against one core, to plan by until there are measurements."""


@dataclass(frozen=True)
class Cohort:
    fits: tuple[Fit, ...]
    compile: Literal["auto", True, False] = False  # auto: where the worker is able to
    width: int | None = None  # a fixed number of lanes, for bit-equal results

    @property
    def recipe(self) -> Recipe:
        return self.fits[0].recipe

    @property
    def expected_seconds(self) -> float:
        return sum(fit.recipe.expected_seconds for fit in self.fits)


@dataclass(frozen=True)
class Trial:
    device: Device
    cohorts: tuple[Cohort, ...]

    @property
    def fits(self) -> list[Fit]:
        return [fit for cohort in self.cohorts for fit in cohort.fits]
