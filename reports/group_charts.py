"""Quality in groups of the test data: by the user's activity, and by the item's popularity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from harness.metrics import Column, Terms, first_rows
from harness.reports.canvas import MOST_BANDS, draw_curves, frame, model_legend
from harness.reports.comparison import Comparison
from harness.reports.document import Chart
from harness.reports.results import Finished
from harness.reports.style import Looks
from harness.reports.tables import bounds
from harness.reports.wording import axis_title, provenance

_GROUPS = 5
_FEWEST = 10  # users or test rows in a group, in every repeat


@dataclass(frozen=True)
class _Grouping:
    name: str
    array: str  # a fit's, with a count for each of its test rows
    by_user: bool  # whether the groups are of about equally many users, or of test rows
    axis: str
    caption: str


_GROUPINGS = [
    _Grouping(
        "activity",
        "evidence.activity",
        True,
        "The user's interactions outside the test set",
        "Quality by user activity. The groups are cut at fifths of the test users, as ties allow.",
    ),
    _Grouping(
        "popularity",
        "evidence.item_activity",
        False,
        "The test item's interactions outside the test set",
        "Quality by item popularity. The groups are cut at fifths of the test rows, as ties allow. "
        "In each, only its items count as held out, and they keep their ranks.",
    ),
]


def _groups(repeats: Sequence[np.ndarray]) -> list[range]:
    """Ranges of the counts, with about equally many in each."""
    pooled = np.concatenate(repeats)
    edges, end = [int(pooled.min())], int(pooled.max()) + 1
    for share in np.arange(1, _GROUPS) / _GROUPS:
        edge = max(int(np.quantile(pooled, share)), edges[-1] + 1)
        sizes = [(((edges[-1] <= a) & (a < edge)).sum(), (a >= edge).sum()) for a in repeats]
        if np.min(sizes) >= _FEWEST:
            edges.append(edge)
    return [range(start, stop) for start, stop in pairwise([*edges, end])]


def _counts(fit: Finished, grouping: _Grouping) -> np.ndarray:
    counts = fit.arrays[grouping.array]
    return counts[first_rows(fit.arrays["evidence.user"])] if grouping.by_user else counts


def _terms(array: str, group: range, fit: Finished, metric: Column) -> Terms | None:
    counts = fit.arrays[array]
    return fit.terms(metric, np.flatnonzero((group.start <= counts) & (counts < group.stop)))


def group_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    metric, models = comparison.select, [c for c in comparison.contenders if c in comparison.scored]
    for grouping in _GROUPINGS:
        if not models or any(grouping.array not in fit.arrays for c in models for fit in c.fits):
            continue
        if len(groups := _groups([_counts(fit, grouping) for fit in models[0].fits])) < 2:
            continue
        parts = [partial(_terms, grouping.array, group) for group in groups]
        estimates = [comparison.estimates_of_part(models, part) for part in parts]
        records = [
            {"model": c.model, "metric": metric.name, "x": x}
            | {"fewest_rows": group[0], "most_rows": group[-1]}
            | bounds(estimates[x][n])
            for n, c in enumerate(models)
            for x, group in enumerate(groups)
        ]
        data, bands = pd.DataFrame(records), len(models) <= MOST_BANDS
        legend = model_legend(data, looks, linestyle="-" * bands)
        figure, (axes,) = frame(2.3 if bands else 2.9, legend=legend)
        draw_curves(axes, data, looks, bands, joined=bands, room=340)
        names = [f"{g[0]:,}–{g[-1]:,}" if len(g) > 1 else f"{g[0]:,}" for g in groups]
        axes.set_xticks(range(len(groups)), names)
        axes.set(xlabel=grouping.axis, ylabel=axis_title(metric, comparison.negatives))
        note = provenance(comparison, "Bands" if bands else "Bars", [metric])
        yield Chart(grouping.name, f"{grouping.caption} {note}", figure, data.drop(columns="x"))
