"""Means with their intervals, from the per-user evidence."""

from dataclasses import dataclass

import numpy as np

DRAWS = 2000


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float


class Bootstrap:
    """Resamples users and repeats independently, with the same draws for every model.

    The repeats share their users, so an interval over repeats alone would shrink to nothing as
    repeats are added, though no new user had been seen.
    """

    def __init__(self, repeats: int, users: int) -> None:
        rng = np.random.default_rng(0)
        self._repeats, self._users = (_shares(rng, count) for count in (repeats, users))

    def estimate(self, values: np.ndarray) -> Estimate:
        """The mean of `values` (repeats, users), and its 95% percentile interval."""
        means = ((self._users @ values.T.astype(np.float32)) * self._repeats).sum(axis=1)
        low, high = np.quantile(means, [0.025, 0.975])
        return Estimate(float(values.mean()), float(low), float(high))


def _shares(rng: np.random.Generator, count: int) -> np.ndarray:
    """(draws, count): the share of each draw that falls on each unit."""
    shares = np.empty((DRAWS, count), np.float32)
    for row in shares:
        row[:] = np.bincount(rng.integers(count, size=count), minlength=count) / count
    return shares
