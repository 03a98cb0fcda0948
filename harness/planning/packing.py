"""Packs one wave's fits into cohorts, and those into trials."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal

from harness.config.sweep import Resources
from harness.planning.fits import Fit, Recipe
from harness.planning.trials import SPEED, Cohort, Device, Trial

LANES: dict[Device, int] = {"cpu": 4, "cuda": 160}  # a CPU's cohort has to stay in cache
TRIAL_SECONDS = 600  # about the most work that a lost worker should take with it
_PLAIN_SECONDS = 0.5, 30  # plain fits share a cohort, one after another, for about so long
_COHORTS = 64  # in a GPU's trial, which starts the next as soon as one ends
_GPU_BYTES = 8e9  # for a cohort. Ray does not tell a card's memory, so a worker may split one


def compiles(
    resources: Resources, recipe: Recipe, device: Device, work: float
) -> Literal["auto", True, False]:
    """`work` is the one-core seconds of training its shape's fits. Compiling must save more than it
    takes, and a GPU's kernel holds the whole model, so a larger one takes far longer to compile."""
    worthwhile = work >= (12 if device == "cpu" else 250 * recipe.model.cost**2)
    return resources.compile if worthwhile or resources.compile != "auto" else False


@dataclass(frozen=True)
class Packer:
    device: Device
    count: int  # of such devices
    lanes: int  # the most in a stack
    core_bytes: float  # the memory that a CPU trial can have without idling another core
    resources: Resources
    work: dict[str, float]  # one-core seconds by shape, over the whole sweep

    def pack(self, wave: Sequence[Fit]) -> list[Trial]:
        """Longest first."""
        shapes: dict[str, list[Fit]] = defaultdict(list)
        for fit in wave:
            shapes[fit.recipe.shape].append(fit)
        cohorts = [cohort for fits in shapes.values() for cohort in self._cut(fits)]
        cohorts.sort(key=lambda cohort: -cohort.expected_seconds)
        if self.device == "cpu" or not cohorts:
            return [Trial(self.device, (cohort,)) for cohort in cohorts]

        # Dealt out evenly, to a whole number of trials per GPU.
        needed = max(
            len(cohorts) / _COHORTS,
            sum(cohort.expected_seconds for cohort in cohorts) / SPEED["cuda"] / TRIAL_SECONDS,
        )
        count = min(len(cohorts), self.count * ceil(needed / self.count))
        return [Trial("cuda", tuple(cohorts[n::count])) for n in range(count)]

    def _cut(self, fits: list[Fit]) -> Iterator[Cohort]:
        recipe = fits[0].recipe
        work = self.work[recipe.shape] + max(fit.recipe.search_seconds for fit in fits)
        mode = compiles(self.resources, recipe, self.device, work)
        parts = ceil(len(fits) / self._size(recipe, len(fits)))
        for n in range(parts):  # of even sizes, so that fewer widths are compiled
            part = tuple(fits[n * len(fits) // parts : (n + 1) * len(fits) // parts])
            yield Cohort(part, mode, self.resources.cohort_size) if recipe.stacks else Cohort(part)

    def _size(self, recipe: Recipe, fits: int) -> int:
        seconds = max(recipe.expected_seconds, 1e-3) / SPEED[self.device]
        if not recipe.stacks:
            shortest, longest = (int(limit / seconds) for limit in _PLAIN_SECONDS)
            return max(1, shortest, min(longest, ceil(fits / self.count)))
        memory = self.core_bytes if self.device == "cpu" else _GPU_BYTES
        limits = self.lanes, TRIAL_SECONDS / seconds, memory / recipe.expected_bytes
        return self.resources.cohort_size or max(1, int(min(limits)))
