"""Runs a trial's cohorts, and turns their errors into results."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext

import torch

from harness.data.dataset import Dataset
from harness.fitting.outcomes import Progress, failure
from harness.fitting.plain import run_plain
from harness.fitting.stacked import run_stacked
from harness.planning.trials import Cohort, Trial
from harness.store.result import FitResult

WORKER_ENVIRONMENT = {
    # Without these glibc returns each step's buffers to the system, and page faults cost up to 3×.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "OMP_NUM_THREADS": "1",
}


Heartbeat = Callable[[Progress], None]
"""Takes a plain model's progress, which cannot be yielded from inside its `fit`."""


def _ignore(progress: Progress) -> None:
    pass


def run_trial(
    trial: Trial, datasets: Mapping[str, Dataset], heartbeat: Heartbeat = _ignore
) -> Iterator[Progress | FitResult]:
    """Yields each fit's result as it ends. Cohorts take turns, on a GPU each on its own stream."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    device = torch.device(trial.device)
    turns = deque(
        (
            run_cohort(cohort, datasets[cohort.recipe.dataset], device, heartbeat),
            torch.cuda.Stream() if trial.device == "cuda" else None,
        )
        for cohort in trial.cohorts
    )
    while turns:
        events, stream = turns.popleft()
        with torch.cuda.stream(stream) if stream else nullcontext():
            event = next(events, None)
        if event:
            turns.append((events, stream))
            yield event


def run_cohort(
    cohort: Cohort, dataset: Dataset, device: torch.device, heartbeat: Heartbeat = _ignore
) -> Iterator[Progress | FitResult]:
    """A result for every fit. Errors come back as data, since Ray would retry an exception."""
    if not cohort.recipe.stacks:
        for fit in cohort.fits:
            try:
                yield run_plain(fit, dataset, device, heartbeat)
            except Exception as error:
                yield failure(fit, error)
        return
    left = {fit.id: fit for fit in cohort.fits}
    try:
        for event in run_stacked(cohort, dataset, device):
            if isinstance(event, FitResult):
                del left[event.fit_id]
            yield event
    except Exception as error:
        yield from (failure(fit, error) for fit in left.values())
