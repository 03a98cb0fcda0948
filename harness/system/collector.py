"""Keeps Python's cycle collector from scanning the large libraries, which hold no garbage.

Torch, pandas and Ray make many objects as they load. Scanning them again and again takes about a
third of the time of importing them, and most of the time of exiting.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def skip_last_collection() -> None:
    """For a process of our own, whose memory the system is about to take back."""
    atexit.register(gc.freeze)
