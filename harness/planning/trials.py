"""The units of work. A cohort is a set of same-shaped fits; a trial is cohorts on one device."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Self

from harness.planning.fits import Fit, Recipe

Device = Literal["cpu", "cuda"]

SPEED: dict[Device, float] = {"cpu": 1, "cuda": 60}
"""A rough rate against one core, to plan by until there are measurements."""

WORKER_BYTES = 700e6
"""What a worker takes before it has any fit: Python, torch and Ray."""


@dataclass(frozen=True)
class Node:
    cores: int
    gpus: int = 0
    memory: float = float("inf")  # bytes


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

    @property
    def expected_bytes(self) -> float:
        """Stacked fits are all there at once, and plain ones take turns."""
        return self.recipe.expected_bytes * (len(self.fits) if self.recipe.stacks else 1)

    def without(self, ids: Collection[str]) -> Self:
        return replace(self, fits=tuple(fit for fit in self.fits if fit.id not in ids))

    def unpadded(self) -> Self:
        """For when memory may be short, since padding would take back what halving saves."""
        return replace(self, width=None)

    def halves(self) -> list[Self]:
        middle = (len(self.fits) + 1) // 2
        parts = self.fits[:middle], self.fits[middle:]
        return [replace(self, fits=part) for part in parts if part]


@dataclass(frozen=True, eq=False)
class Trial:
    device: Device
    cohorts: tuple[Cohort, ...]
    losses: int = 0  # how often in a row its worker has died without getting further

    @property
    def fits(self) -> list[Fit]:
        return [fit for cohort in self.cohorts for fit in cohort.fits]

    @property
    def host_bytes(self) -> float:
        """The memory that it needs of its node. A GPU's stacks are on the card."""
        on_host = [c for c in self.cohorts if self.device == "cpu" or not c.recipe.stacks]
        return WORKER_BYTES + max((cohort.expected_bytes for cohort in on_host), default=0)
