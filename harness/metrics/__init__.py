"""Metrics, read from a fit's evidence. NumPy only."""

from harness.metrics.columns import Column, Terms, find
from harness.metrics.definitions import METRICS, Metric
from harness.metrics.evidence import GROUPS, Evidence, first_rows

__all__ = ["GROUPS", "METRICS", "Column", "Evidence", "Metric", "Terms", "find", "first_rows"]
