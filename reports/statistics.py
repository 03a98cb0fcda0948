"""Intervals and tests, on plain arrays. They know nothing of models or run folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, nan, sqrt

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

ALPHA = 0.05
DRAWS = 2000
_ROUNDING = 1e-12  # a standard error below this is no variance at all
_FLOAT32_ROUNDING = 1e-5  # of a sum over many users, as a share of how far draws move it
_USERS_AT_ONCE = 256


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the p-value against zero. NaN is what cannot be computed."""

    mean: float
    low: float = nan
    high: float = nan
    p: float = nan

    @property
    def has_interval(self) -> bool:
        return isfinite(self.low)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.mean, -self.high, -self.low, self.p)

    def over(self, scale: float) -> "Estimate":
        return Estimate(self.mean / scale, self.low / scale, self.high / scale, self.p)


@dataclass(frozen=True)
class Score:
    """A metric in each repeat (repeats,), and in each bootstrap draw of users (repeats, draws)."""

    values: np.ndarray
    draws: np.ndarray

    def __sub__(self, other: "Score") -> "Score":
        """Two equal models' draws differ by rounding, which must not pass for variance."""
        values, draws = self.values - other.values, self.draws - other.draws
        own, left = (
            np.abs(d - v[:, None]) for v, d in [(self.values, self.draws), (values, draws)]
        )
        if left.max(initial=0) <= _FLOAT32_ROUNDING * own.max(initial=0):
            draws[:] = values[:, None]
        return Score(values, draws)

    def __getitem__(self, repeats: slice) -> "Score":
        return Score(self.values[repeats], self.draws[repeats])

    def root(self) -> "Score":
        return Score(np.sqrt(self.values), np.sqrt(np.maximum(self.draws, 0)))


def _student(mean: float, variance: float, freedom: float) -> Estimate:
    error = sqrt(variance)
    if error < _ROUNDING:
        return Estimate(mean)
    reach = float(special.stdtrit(freedom, 1 - ALPHA / 2)) * error
    p = 2 * float(special.stdtr(freedom, -abs(mean) / error))
    return Estimate(mean, mean - reach, mean + reach, p)


class CorrectedT:
    """Nadeau and Bengio's t-test, for repeats whose random training sets overlap."""

    def __init__(self, test_to_train: float) -> None:
        self.test_to_train = test_to_train

    def score(self, sums: np.ndarray, counts: np.ndarray) -> Score:
        """The pooled mean of `sums` over `counts` rows, both (repeats, users)."""
        return Score(sums.sum(axis=1) / counts.sum(axis=1), np.empty((len(sums), 0)))

    def estimate(self, score: Score) -> Estimate:
        mean, repeats = float(score.values.mean()), len(score.values)
        if repeats < 2:
            return Estimate(mean)
        variance = (1 / repeats + self.test_to_train) * score.values.var(ddof=1)
        return _student(mean, variance, repeats - 1)


class Bootstrap:
    """A bootstrap over users and repeats, with the same draws for every model.

    The repeats share their users, so an interval over repeats alone would shrink to nothing as
    repeats are added, though no new user had been seen.
    """

    def __init__(self, users: int) -> None:
        rng = np.random.default_rng(0)
        times = np.empty((DRAWS, users), np.uint8)
        for draw in times:
            draw[:] = np.bincount(rng.integers(users, size=users), minlength=users)
        self._times = np.ascontiguousarray(times.T)  # how often each user is in each draw
        self._threads = ThreadpoolController()

    def score(self, sums: np.ndarray, counts: np.ndarray) -> Score:
        """The pooled mean of `sums` over `counts` rows, both (repeats, users).

        It is faster to give the repeats of several models at once, one below another.
        """
        values = sums.sum(axis=1) / counts.sum(axis=1)
        # Models share their counts, and often repeats do too.
        firsts: dict[bytes, int] = {}
        like = [firsts.setdefault(row.tobytes(), n) for n, row in enumerate(counts)]
        kept, places = np.unique(np.array(like, int), return_inverse=True)
        terms = np.empty((len(sums) + len(kept), sums.shape[1]), np.float32)
        for n, value in enumerate(values):
            terms[n] = sums[n] - value * counts[n]  # centred, so that float32 is precise enough
        terms[len(sums) :] = distinct = counts[kept]
        totals = np.zeros((len(terms), DRAWS), np.float32)
        present = np.flatnonzero(distinct.any(axis=0))
        # On a busy machine, threads that wait for each other made this ten times as slow.
        with self._threads.limit(limits=1, user_api="blas"):
            for start in range(0, len(present), _USERS_AT_ONCE):
                users = present[start : start + _USERS_AT_ONCE]
                totals += terms[:, users] @ self._times[users].astype(np.float32)
        shifts, rows = np.split(totals, [len(sums)])
        return Score(values, values[:, None] + shifts / np.maximum(rows, 1)[places])

    def estimate(self, score: Score) -> Estimate:
        """A t interval on the bootstrap's standard error.

        Percentiles would not do: their p-values end at 1 / DRAWS, which Holm's adjustment of a
        dozen models lifts above ALPHA. The variance from resampling repeats has a closed form.
        It holds the noise of each user in each repeat, which the draws of users have counted
        already, so that part is taken out.
        """
        mean, repeats, users = float(score.values.mean()), len(score.values), len(self._times)
        if users < 2:
            return Estimate(mean)
        unbiased = users / (users - 1)
        variance, freedom = score.draws.mean(axis=0).var() * unbiased, users - 1.0
        if repeats > 1:
            between = score.values.var(ddof=1) / repeats
            shifts = score.draws - score.values[:, None]
            counted = shifts.var(axis=0, ddof=1).mean() * unbiased / repeats
            if between > counted + _ROUNDING**2:
                spread = variance**2 / freedom + between**2 / (repeats - 1)
                variance += between - counted
                freedom = max(variance**2 / spread, repeats - 1)  # Satterthwaite's
        return _student(mean, variance, freedom)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """A test that could not be made stays NaN, and still counts in the family."""
    adjusted = np.nan_to_num(np.array(p_values, dtype=float), nan=1.0)
    order = np.argsort(adjusted)
    remaining = np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(adjusted[order] * remaining).clip(max=1)
    return np.where(np.isnan(p_values), nan, adjusted)


@dataclass(frozen=True)
class Effect:
    factor: str
    freedom: int
    error_freedom: int
    f: float
    p: float
    critical: float


def anova(table: np.ndarray) -> list[Effect]:
    """Two-way ANOVA without replication of (repeats, models). Empty if it cannot be computed."""
    repeats, models = table.shape
    centred = table - table.mean()
    effects = {"models": centred.mean(axis=0), "repeats": centred.mean(axis=1)}
    residual = centred - effects["models"] - effects["repeats"][:, None]
    if min(repeats, models) < 2 or residual.std() < _ROUNDING:
        return []
    error_freedom = (repeats - 1) * (models - 1)
    error = (residual**2).sum() / error_freedom
    found = []
    for factor, effect in effects.items():
        freedom = len(effect) - 1
        f = float((effect**2).mean() * table.size / freedom / error)
        p = special.fdtrc(freedom, error_freedom, f)
        critical = special.fdtri(freedom, error_freedom, 1 - ALPHA)
        found.append(Effect(factor, freedom, error_freedom, f, float(p), float(critical)))
    return found
