"""The two places where a scheduler's trials can run: on Ray, or in this process."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from threadpoolctl import ThreadpoolController

from harness.cluster import session
from harness.data.dataset import Dataset
from harness.fitting.trial import run_trial
from harness.planning.scheduler import Scheduler
from harness.planning.trials import Node, Trial

log = logging.getLogger("harness")

Tell = Callable[[session.Event], None]
Executor = Callable[[Scheduler, Mapping[str, Dataset], Tell], None]
"""Runs trials until the scheduler is finished, and tells each event as it comes."""


@dataclass(frozen=True)
class OnRay:
    address: str | None  # None starts a Ray on this machine
    ray_log: Path

    def __call__(self, scheduler: Scheduler, datasets: Mapping[str, Dataset], tell: Tell) -> None:
        log.debug("Phase: Ray's start")
        with closing(session.run_on_ray(scheduler, datasets, self.address, self.ray_log)) as events:
            for event in events:
                tell(event)


@dataclass(frozen=True)
class InProcess:
    """One trial after another on the caller's thread, with the arithmetic of a worker."""

    gpus: int = 0

    def __call__(self, scheduler: Scheduler, datasets: Mapping[str, Dataset], tell: Tell) -> None:
        log.debug("Phase: fitting")
        while trial := scheduler.next_trial([Node(1, self.gpus)]):
            self._run(trial, datasets, tell)
            scheduler.ended(trial)

    def _run(self, trial: Trial, datasets: Mapping[str, Dataset], tell: Tell) -> None:
        events, pools = run_trial(trial, datasets, tell), ThreadpoolController()
        while True:
            with _as_a_worker(pools):
                event = next(events, None)
            if event is None:
                return
            tell(event)


@contextmanager
def _as_a_worker(pools: ThreadpoolController) -> Iterator[None]:
    """One thread, and denormal numbers flushed to zero. The caller gets its own settings back."""
    threads, flushing = torch.get_num_threads(), sys.float_info.min / 2 == 0
    with pools.limit(limits=1):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(flushing)
            torch.set_num_threads(threads)
