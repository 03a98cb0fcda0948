"""The machine that a benchmark runs on, and the part of it that the benchmark gets."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from harness.fitting.trial import WORKER_ENVIRONMENT
from harness.store.manifest import library_versions, processor_name


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def describe() -> str:
    versions = library_versions()
    software = ", ".join(f"{name} {versions[name]}" for name in ("python", "torch", "ray"))
    return f"Measured on {len(cores())} cores of {processor_name()}, with {software}."


@contextmanager
def confined(count: int) -> Iterator[None]:
    """Keeps this thread, and the processes that it starts, to `count` cores."""
    allowed = cores()
    if len(allowed) < count:
        raise SystemExit(f"This needs {count} cores, and has {len(allowed)}.")
    os.sched_setaffinity(0, allowed[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def become_a_worker() -> None:
    """Take a Ray worker's settings. If the allocator's are missing, the program starts again."""
    if not WORKER_ENVIRONMENT.items() <= os.environ.items():  # glibc reads them at start-up
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
