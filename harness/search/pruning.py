"""The median rule. A batch's floor is settled before it runs, from the earlier batches alone, so
that neither packing nor the order of results decides which candidates are pruned."""

from collections.abc import Sequence

import numpy as np

_FEWEST_CURVES = 3
_LEAST_WARM_UP = 2


def median_floor(curves: Sequence[np.ndarray]) -> tuple[float, ...]:
    """After each validation, the median of the curves' best scores so far. Higher is better.

    There is no floor for the first third of a typical curve, which spares slow starters.
    """
    if len(curves) < _FEWEST_CURVES:
        return ()
    lengths = [len(curve) for curve in curves]
    padded = [np.pad(curve, (0, max(lengths) - len(curve)), mode="edge") for curve in curves]
    floor = np.median(np.maximum.accumulate(padded, axis=1), axis=0)
    floor[: max(_LEAST_WARM_UP, int(np.median(lengths)) // 3)] = -np.inf
    return tuple(floor.tolist())


def is_hopeless(scores: Sequence[float], floor: Sequence[float]) -> bool:
    """Past its end, the floor stays at its last value."""
    return bool(floor) and max(scores) < floor[min(len(scores), len(floor)) - 1]
