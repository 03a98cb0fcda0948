"""Metrics from per-user evidence. Fits and reports both use these."""

from collections.abc import Mapping

import numpy as np


def first_rows(users: np.ndarray) -> np.ndarray:
    """Where each user's rows start, among rows sorted by user."""
    return np.flatnonzero(np.diff(users, prepend=-1))


def rank_metric(name: str, ranks: np.ndarray, users: np.ndarray | None = None) -> np.ndarray:
    """Each user's `hr@K` or `ndcg@K`, from the held-out items' ranks, where 1 is best.

    `users` is sorted, and has the user of each rank. Without it, each user has one. A user's gains
    are divided by those of the best order, which puts all of the held-out items first.
    """
    kind, cutoff = name.removeprefix("full_").split("@")

    def gains(at: np.ndarray) -> np.ndarray:
        hit = at <= int(cutoff)
        return hit.astype(float) if kind == "hr" else hit / np.log2(at + 1.0)

    starts = np.arange(len(ranks)) if users is None else first_rows(users)
    counts = np.diff(starts, append=len(ranks))
    best = gains(np.arange(1, counts.max(initial=0) + 1)).cumsum()
    return np.add.reduceat(gains(ranks), starts) / best[counts - 1]


def evidence_for(name: str) -> str:
    """The column of a fit's per-user evidence that a metric comes from."""
    return "full_rank" if name.startswith("full_") else "rank"


def error_metric(name: str, evidence: Mapping[str, np.ndarray]) -> float:
    """`rmse` or `mae`, pooled over the rows that the evidence's sums cover."""
    column = "squared_error" if name == "rmse" else "absolute_error"
    mean = float(evidence[column].sum() / evidence["count"].sum())
    return mean**0.5 if name == "rmse" else mean
