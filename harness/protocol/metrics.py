"""Metrics from per-user evidence. Fits and reports both use these."""

from collections.abc import Mapping

import numpy as np


def rank_metric(name: str, ranks: np.ndarray) -> np.ndarray:
    """Each user's `hr@K` or `ndcg@K`, from the held-out item's rank, where 1 is best."""
    kind, cutoff = name.removeprefix("full_").split("@")
    hit = ranks <= int(cutoff)
    return hit.astype(float) if kind == "hr" else hit / np.log2(ranks + 1.0)


def evidence_for(name: str) -> str:
    """The column of a fit's per-user evidence that a metric comes from."""
    return "full_rank" if name.startswith("full_") else "rank"


def error_metric(name: str, evidence: Mapping[str, np.ndarray]) -> float:
    """`rmse` or `mae`, pooled over the rows that the evidence's sums cover."""
    column = "squared_error" if name == "rmse" else "absolute_error"
    mean = float(evidence[column].sum() / evidence["count"].sum())
    return mean**0.5 if name == "rmse" else mean
