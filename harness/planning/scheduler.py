"""Packs fits into cohorts and trials, a wave of repeats at a time.

A wave holds every model, so that a partial run already compares them all. Waves are packed only
when they are due, for the devices that there are by then.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import ceil
from typing import TypeVar

from harness.config.sweep import Resources
from harness.planning.fits import Fit
from harness.planning.trials import Cohort, Device, Trial

T = TypeVar("T")

_WAVE: dict[Device, int] = {"cpu": 4, "cuda": 20}  # repeats
_COHORT: dict[Device, int] = {"cpu": 4, "cuda": 160}  # a CPU's cohort has to stay in cache
_STREAMS = 8  # cohorts that share a GPU
_GPU_INTERACTIONS = 200_000_000  # summed over a GPU's fits: about 8 GB of data and row orders
_PLAIN_SECONDS = 30  # plain fits share a trial, one after another, up to this much work

_WORTH_COMPILING: dict[Device, float] = {"cpu": 30, "cuda": 600}
"""The one-core seconds of a shape's fits from which compiling saves more than it takes."""


def _chunks(items: Sequence[T], size: int) -> Iterator[tuple[T, ...]]:
    return (tuple(items[start : start + size]) for start in range(0, len(items), size))


class Scheduler:
    def __init__(self, fits: Sequence[Fit], done: Collection[str], resources: Resources) -> None:
        self.resources = resources
        # Finished fits count too, so that a resumed run compiles just what the first one did.
        self._work: dict[str, float] = defaultdict(float)
        self._pools: dict[bool, dict[int, list[Fit]]] = {True: {}, False: {}}
        for fit in fits:
            self._work[fit.recipe.shape] += fit.recipe.expected_seconds
            if fit.id not in done:
                self._pools[fit.recipe.model.uses_gpu].setdefault(fit.repeat, []).append(fit)
        self._stacked_count = sum(fit.recipe.stacks and fit.id not in done for fit in fits)
        self._queues: dict[Device, deque[Trial]] = {"cuda": deque(), "cpu": deque()}
        self._live: Counter[Device] = Counter()

    @property
    def finished(self) -> bool:
        return not any([*self._pools.values(), *self._queues.values(), self._live.total()])

    def next_trial(self, devices: Mapping[Device, int]) -> Trial | None:
        """The next trial that there is room for, if any."""
        for device, queue in self._queues.items():
            # One more than there are devices: Tune keeps a worker only for a trial that waits.
            if not devices[device] or self._live[device] > devices[device]:
                continue
            if not queue:
                queue.extend(self._next_wave(device, devices))
            if queue:
                self._live[device] += 1
                return queue.popleft()
        return None

    def ended(self, trial: Trial) -> None:
        self._live[trial.device] -= 1

    def _next_wave(self, device: Device, devices: Mapping[Device, int]) -> list[Trial]:
        """The wave's trials, longest first. Every fit that can use a GPU does, if there is one."""
        kinds = [True] if device == "cuda" else [False] if devices["cuda"] else [True, False]
        pools = [self._pools[uses_gpu] for uses_gpu in kinds]
        size = self.resources.cohort_size or _COHORT[device]
        if device == "cpu" and not self.resources.cohort_size:  # few fits, many cores
            size = min(size, max(1, ceil(self._stacked_count / devices["cpu"])))
        wave = self.resources.cohort_size or min(size, _WAVE[device])

        shapes: dict[str, list[Fit]] = defaultdict(list)
        for repeat in sorted({repeat for pool in pools for repeat in pool})[:wave]:
            for fit in (fit for pool in pools for fit in pool.pop(repeat, [])):
                shapes[fit.recipe.shape].append(fit)
        cohorts = [cohort for fits in shapes.values() for cohort in self._cut(fits, size, device)]
        cohorts.sort(key=lambda cohort: -cohort.expected_seconds)
        if device == "cpu":
            return [Trial(device, (cohort,)) for cohort in cohorts]
        return _share_gpus(cohorts, devices["cuda"])

    def _cut(self, fits: list[Fit], size: int, device: Device) -> Iterator[Cohort]:
        recipe = fits[0].recipe
        if not recipe.stacks:
            return map(Cohort, _chunks(fits, ceil(_PLAIN_SECONDS / recipe.expected_seconds)))
        if device == "cuda" and not self.resources.cohort_size:
            size = min(size, ceil(_GPU_INTERACTIONS / recipe.interactions))
        mode = self.resources.compile
        if mode == "auto" and self._work[recipe.shape] < _WORTH_COMPILING[device]:
            mode = False
        return (Cohort(part, mode, self.resources.cohort_size) for part in _chunks(fits, size))


def _share_gpus(cohorts: list[Cohort], gpus: int) -> list[Trial]:
    """Deal the cohorts out evenly, to a whole number of trials per GPU."""
    load = sum(len(cohort.fits) * cohort.recipe.interactions for cohort in cohorts)
    needed = max(len(cohorts) / _STREAMS, load / _GPU_INTERACTIONS)
    count = min(len(cohorts), gpus * ceil(needed / gpus))
    return [Trial("cuda", tuple(cohorts[n::count])) for n in range(count)]
