"""The median rule. A batch's floor is settled before it runs, from the earlier batches alone, so
that neither packing nor the order of results decides which candidates are pruned."""

from collections.abc import Sequence

import numpy as np

_LEADERS = 3
_LEAST_WARM_UP = 2


def median_floor(curves: Sequence[np.ndarray]) -> tuple[float, ...]:
    """After each validation, the median of the curves' best scores so far. Higher is better.

    A strong penalty starts slowly and often wins. So there is no floor for the first quarter of the
    longest curve, and it is never above where any of the best three curves stood.
    """
    if len(curves) < _LEADERS:
        return ()
    longest = max(map(len, curves))
    padded = [np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves]
    best = np.maximum.accumulate(padded, axis=1)
    leaders = best[np.argsort(best[:, -1], kind="stable")[-_LEADERS:]]
    floor = np.minimum(np.median(best, axis=0), leaders.min(axis=0))
    floor[: max(_LEAST_WARM_UP, longest // 4)] = -np.inf
    return tuple(floor.tolist())


def is_hopeless(scores: Sequence[float], floor: Sequence[float]) -> bool:
    """Past its end, the floor stays at its last value."""
    return bool(floor) and max(scores) < floor[min(len(scores), len(floor)) - 1]
