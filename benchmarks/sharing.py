"""Times several processes that train at the same moment on the same cores."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from threading import Barrier

import torch

from benchmarks.contenders import ENGINE, Shape, Task, make_contender
from benchmarks.machine import become_a_worker, confined

CORES = 2
ENGINE_WAYS = [(CORES, 1)]
PLAIN_WAYS = [(1, CORES), (CORES, 1), (2 * CORES, 1)]
"""The ways to share the cores: processes, and threads in each."""

_task = cache(Task)
_SET_UP_SECONDS = 600


def _rate(
    model: str, shape: Shape, kind: str, threads: int, seconds: float, start: Barrier
) -> float:
    torch.set_num_threads(threads)
    contender = make_contender(kind, _task(model, shape))
    if kind != ENGINE:  # which has warmed up by compiling
        contender.take_turn()
    rows, spent = contender.rows, contender.seconds
    start.wait(_SET_UP_SECONDS)
    while contender.seconds - spent < seconds and contender.take_turn():
        pass
    if kind == ENGINE:
        return contender.rate
    return (contender.rows - rows) / (contender.seconds - spent)


class Sharers:
    def __init__(self, pool: ProcessPoolExecutor, barriers: dict[int, Barrier]) -> None:
        self.pool, self.barriers = pool, barriers

    def best(self, model: str, shape: Shape, kind: str, seconds: float) -> tuple[float, str]:
        """The highest total of rows a second, and the way of sharing that gave it."""
        ways = ENGINE_WAYS if kind == ENGINE else PLAIN_WAYS
        found = []
        for processes, threads in ways:
            work = model, shape, kind, threads, seconds / len(ways), self.barriers[processes]
            rates = [self.pool.submit(_rate, *work) for _ in range(processes)]
            found.append((sum(rate.result() for rate in rates), f"{processes} × {threads}"))
        return max(found)


@contextmanager
def sharers() -> Iterator[Sharers]:
    context, counts = get_context("spawn"), {count for count, _ in ENGINE_WAYS + PLAIN_WAYS}
    with (
        confined(CORES),
        context.Manager() as manager,
        ProcessPoolExecutor(max(counts), context, become_a_worker) as pool,
    ):
        yield Sharers(pool, {count: manager.Barrier(count) for count in counts})
