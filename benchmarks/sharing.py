"""Times several processes that train at the same moment, on the same cores or the same GPU."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from math import nan
from multiprocessing import get_context
from multiprocessing.managers import SyncManager
from threading import Barrier, BrokenBarrierError
from typing import Any

import torch

from benchmarks.contenders import ENGINE, Shape, Task, make_contender
from benchmarks.machine import become_a_worker, confined

CORES = 2
ENGINE_WAYS = [(CORES, 1)]
PLAIN_WAYS = [(1, CORES), (CORES, 1), (2 * CORES, 1)]
"""The ways to share the cores: processes, and threads in each."""

_task = cache(Task)

Start = Callable[[], object]
"""Waits until all the processes are ready."""


def _rate(model: str, shape: Shape, kind: str, threads: int, seconds: float, start: Start) -> float:
    torch.set_num_threads(threads)
    contender = make_contender(kind, _task(model, shape))
    if kind != ENGINE:  # which has warmed up by compiling
        contender.take_turn()
    rows, spent = contender.rows, contender.seconds
    start()
    while contender.seconds - spent < seconds and contender.take_turn():
        pass
    if kind == ENGINE:
        return contender.rate
    return (contender.rows - rows) / (contender.seconds - spent)


def _join(barrier: Barrier, work: Callable[..., float], *arguments: Any) -> float:
    try:
        return work(*arguments, barrier.wait)
    except BrokenBarrierError:  # by another process, whose own error is the one to show
        return nan
    except Exception:
        barrier.abort()
        raise


class Sharers:
    def __init__(self, pool: ProcessPoolExecutor, manager: SyncManager) -> None:
        self.pool, self.manager = pool, manager

    def total(self, processes: int, work: Callable[..., float], *arguments: Any) -> float:
        """The sum of `work(*arguments, start)` over so many processes."""
        barrier = self.manager.Barrier(processes)
        rates = [self.pool.submit(_join, barrier, work, *arguments) for _ in range(processes)]
        return sum(rate.result() for rate in rates)

    def best(self, model: str, shape: Shape, kind: str, seconds: float) -> tuple[float, str]:
        """The highest total of rows a second, and the way of sharing that gave it."""
        ways = ENGINE_WAYS if kind == ENGINE else PLAIN_WAYS
        found = []
        for processes, threads in ways:
            rate = self.total(processes, _rate, model, shape, kind, threads, seconds / len(ways))
            found.append((rate, f"{processes} × {threads}"))
        return max(found)


@contextmanager
def pooled(count: int) -> Iterator[Sharers]:
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context, become_a_worker) as pool:
        yield Sharers(pool, manager)


@contextmanager
def sharers() -> Iterator[Sharers]:
    with confined(CORES), pooled(max(count for count, _ in PLAIN_WAYS)) as found:
        yield found
