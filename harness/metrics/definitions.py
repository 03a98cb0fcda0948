"""The built-in metrics. Each is a function of the evidence that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from harness.metrics.evidence import Evidence, Ranks

HEAD_SHARE = 0.2  # of the items: the most popular ones, which are not the tail


@dataclass(frozen=True)
class Metric:
    """By what it `needs`, `compute` maps

    - `ranks`: (Ranks, k) to each user's value,
    - `shown`: (how often each item is in a top k, Evidence) to one value for all users,
    - `errors`: Evidence to each user's sum of errors.
    """

    name: str
    title: str
    needs: Literal["ranks", "shown", "errors"]
    compute: Callable[..., Any]
    sign: int = 1  # times this, higher is better
    root: bool = False  # whether it is the square root of the mean

    @property
    def task(self) -> str:
        return "rating" if self.needs == "errors" else "ranking"


def _hits(held: Ranks, k: int) -> np.ndarray:
    return held.total(held.ranks <= k)


def _ndcg(held: Ranks, k: int) -> np.ndarray:
    found, ideal = (held.total((at <= k) / np.log2(at + 1.0)) for at in (held.ranks, held.places))
    return found / ideal


def _average_precision(held: Ranks, k: int) -> np.ndarray:
    return held.total((held.ranks <= k) * held.places / held.ranks) / held.counts


def _gini(shown: np.ndarray, evidence: Evidence) -> float:
    n = len(shown)
    return (2 * np.arange(n) - n + 1) @ np.sort(shown) / (n * shown.sum())


def _mean_of(by_item: Callable[[Evidence], np.ndarray]) -> Callable[[np.ndarray, Evidence], float]:
    return lambda shown, evidence: shown @ by_item(evidence) / shown.sum()


def _self_information(evidence: Evidence) -> np.ndarray:
    """An item that no one has counts as one that one user has."""
    return -np.log2(evidence.item_counts.clip(min=1) / evidence.user_count)


def _in_tail(evidence: Evidence) -> np.ndarray:
    """Items that tie at the edge of the head share its last places, whatever their numbers."""
    counts = evidence.item_counts
    head = max(1, round(HEAD_SHARE * len(counts)))
    edge = np.partition(counts, -head)[-head]
    tied = counts == edge
    return np.where(tied, 1 - (head - (counts > edge).sum()) / tied.sum(), counts < edge)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("hr", "HR", "ranks", lambda held, k: (held.best <= k).astype(float)),
        Metric("ndcg", "NDCG", "ranks", _ndcg),
        Metric("recall", "Recall", "ranks", lambda held, k: _hits(held, k) / held.counts),
        Metric(
            "capped_recall",
            "Capped recall",
            "ranks",
            lambda held, k: _hits(held, k) / held.counts.clip(max=k),
        ),
        Metric("precision", "Precision", "ranks", lambda held, k: _hits(held, k) / k),
        Metric("mrr", "MRR", "ranks", lambda held, k: (held.best <= k) / held.best),
        Metric("map", "MAP", "ranks", _average_precision),
        Metric("coverage", "Coverage", "shown", lambda shown, _: (shown > 0).mean()),
        Metric("gini", "Gini", "shown", _gini, sign=-1),
        Metric("popularity", "Popularity", "shown", _mean_of(lambda e: e.item_counts), sign=-1),
        Metric("novelty", "Novelty", "shown", _mean_of(_self_information)),
        Metric("tail_share", "Tail share", "shown", _mean_of(_in_tail)),
        Metric("rmse", "RMSE", "errors", lambda e: e["squared_error"], sign=-1, root=True),
        Metric("mae", "MAE", "errors", lambda e: e["absolute_error"], sign=-1),
    )
}
