"""A column of the results: a metric at a cutoff, among sampled items or among all."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np

from harness.errors import InputError, suggest
from harness.metrics.definitions import METRICS, Metric
from harness.metrics.evidence import Evidence, Ranks

FULL = "full_"


class Terms(NamedTuple):
    """A value in parts, to resample: it is `sums.sum() / counts.sum()`, before any root."""

    units: np.ndarray  # users' numbers or, if the metric is not per user, groups'
    sums: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Column:
    metric: Metric
    k: int = 0  # none, for an error
    full: bool = False

    @property
    def name(self) -> str:
        return column_name(self.metric.name, self.k, self.full)

    @property
    def title(self) -> str:
        """As a paper prints it, which does not say whether the items were sampled."""
        return column_name(self.metric.title, self.k, full=False)

    @property
    def sign(self) -> int:
        return self.metric.sign

    @property
    def per_user(self) -> bool:
        return self.metric.needs != "shown"

    def value(self, evidence: Evidence) -> float:
        """NaN, where the evidence does not reach."""
        if not self.per_user:
            shown = self._shown(evidence)
            return nan if shown is None else float(self.metric.compute(shown.sum(0), evidence))
        if (terms := self.terms(evidence)) is None:
            return nan
        mean = float(terms.sums.sum() / terms.counts.sum())
        return mean**0.5 if self.metric.root else mean

    def terms(self, evidence: Evidence) -> Terms | None:
        if self.metric.needs == "shown":
            return self._jackknife(evidence)
        if self.metric.needs == "errors":
            if "count" not in evidence:
                return None
            return Terms(evidence["user"], self.metric.compute(evidence), evidence["count"])
        if (ranks := evidence.ranks(self.full)) is None or self.k > evidence.depth:
            return None
        values = self.metric.compute(ranks, self.k)
        if evidence.depth < ranks.ranks.max():  # an own metric may look beyond its cutoff
            nearest = Ranks(np.minimum(evidence["full_rank"], evidence.depth + 1), evidence["user"])
            if not np.array_equal(values, self.metric.compute(nearest, self.k)):
                return None
        return Terms(ranks.users, values, np.ones(len(ranks.users)))

    def _shown(self, evidence: Evidence) -> np.ndarray | None:
        return None if self.k > evidence.depth else evidence.shown(self.k)

    def _jackknife(self, evidence: Evidence) -> Terms | None:
        """Pseudo-values from leaving out each group, moved so that their mean is the value.

        Resampling users would not do: a draw has fewer distinct users, and so covers fewer items.
        """
        if (shown := self._shown(evidence)) is None:
            return None
        groups, total = np.flatnonzero(shown.any(axis=1)), shown.sum(0)
        values = np.full(len(groups), self.metric.compute(total, evidence), float)
        if len(groups) > 1:
            rest = np.array([self.metric.compute(total - shown[n], evidence) for n in groups])
            values += (len(groups) - 1) * (rest.mean() - rest)
        return Terms(groups, values, np.ones(len(groups)))


def column_name(metric: str, k: int, full: bool) -> str:
    return f"{FULL * full}{metric}@{k}" if k else metric


def find_metric(name: str, own: Iterable[Metric] = ()) -> Metric:
    known = METRICS | {metric.name: metric for metric in own}
    if metric := known.get(name) or known.get(name.lower()):
        return metric
    raise InputError(f"'{name}' is no metric. {suggest(name, known)}")


def find(name: str, own: Iterable[Metric] = ()) -> Column:
    """The column of a name such as `full_recall@20`, `hr@10` or `rmse`."""
    stem, at, cutoff = name.partition("@")
    full = stem.lower().startswith(FULL)
    metric = find_metric(stem[len(FULL) * full :], own)
    if metric.task == "rating":
        if at or full:
            raise InputError(f"'{name}' is no metric. Write {metric.name}.")
        return Column(metric)
    if not (cutoff.isascii() and cutoff.isdecimal() and 0 < int(cutoff[:10]) < 10**9):
        raise InputError(f"'{name}' needs a cutoff, as in {stem}@10.")
    if metric.needs == "shown" and not full:
        raise InputError(f"{metric.name} is of the whole catalogue. Write {FULL}{name}.")
    return Column(metric, int(cutoff), full)
