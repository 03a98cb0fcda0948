"""A user's own metric: a function of one user's ranks and a cutoff."""

import runpy
from collections.abc import Callable
from functools import lru_cache
from math import isfinite
from pathlib import Path

import numpy as np

from harness.errors import InputError, suggest
from harness.metrics.columns import FULL
from harness.metrics.definitions import METRICS, Metric
from harness.metrics.evidence import Ranks

Function = Callable[[np.ndarray, int], float]


def is_own(entry: str) -> bool:
    return ":" in entry


def metric_name(entry: str) -> str:
    """Of an entry of `protocol.metrics`: a built-in name, or `path/to/file.py:function`."""
    return entry.rpartition(":")[2]


def metric_file(entry: str) -> Path:
    return Path(entry.rpartition(":")[0]).expanduser()


def load_own_metric(entry: str) -> Metric:
    if not (file := metric_file(entry)).is_file():
        raise InputError(f"The metric {entry}: there is no file {file}.")
    return _load(entry, file.read_bytes())


@lru_cache(32)
def _load(entry: str, source: bytes) -> Metric:
    """Once for each content of the file."""
    name = metric_name(entry)
    try:
        found = {k: v for k, v in runpy.run_path(str(metric_file(entry))).items() if callable(v)}
    except Exception as error:
        raise InputError(f"The metric {entry}: {type(error).__name__}: {error}") from error
    if name not in found:
        raise InputError(f"The metric {entry}: there is no such function. {suggest(name, found)}")
    return as_metric(found[name], name)


def as_metric(function: Function, name: str) -> Metric:
    if name.lower() in METRICS or name.lower().startswith(FULL):
        raise InputError(f"The metric {name} has a name that the harness uses. Rename it.")

    def of_one_user(ranks: np.ndarray, k: int) -> float:
        try:
            value = float(function(ranks.astype(np.int64), k))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        else:
            if isfinite(value):
                return value
            problem = f"it gave {value}"
        raise InputError(f"The metric {name} must give a number for the ranks {ranks}: {problem}")

    def compute(held: Ranks, k: int) -> np.ndarray:
        if len(held.ranks) > len(held.users):
            return np.array([of_one_user(own, k) for own in np.split(held.ranks, held.starts[1:])])
        distinct, places = np.unique(held.ranks, return_inverse=True)
        return np.array([of_one_user(own, k) for own in distinct[:, None]])[places]

    sign = -1 if getattr(function, "lower_is_better", False) else 1
    return Metric(name, name, "ranks", compute, sign)
