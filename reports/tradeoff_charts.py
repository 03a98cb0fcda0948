"""Figures with a point for each model: quality against cost, coverage, or the full catalogue."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from harness.metrics import Column
from harness.reports.canvas import frame, log_scale, model_legend
from harness.reports.comparison import Comparison, Contender
from harness.reports.document import Chart
from harness.reports.results import coverage_metric
from harness.reports.style import Looks
from harness.reports.tables import bounds
from harness.reports.wording import axis_title, counted, is_sampled, listed, provenance

_COSTS = {"train_seconds": "Training seconds on one CPU core", "parameter_count": "Parameters"}


def _draw_points(axes: Axes, data: pd.DataFrame, x: list[str], y: list[str], looks: Looks) -> None:
    """`x` and `y` name the columns of a mean and of its interval's ends."""
    for row in data.to_dict("records"):
        (across, *wide), (up, *high) = ([row[name] for name in names] for names in (x, y))
        look = looks[row["model"]]
        axes.plot(wide, [up, up], [across, across], high, color=look.colour, lw=0.8, alpha=0.7)
        axes.plot(across, up, markersize=5.5, zorder=3, **look.line)
    axes.locator_params(nbins=5)


def _ends(prefix: str = "") -> list[str]:
    return [f"{prefix}{name}" for name in ("mean", "low", "high")]


def _two_metrics(
    comparison: Comparison, first: Column, second: Column, prefix: str
) -> pd.DataFrame:
    """A row for each model that has both. The second's columns start with `prefix`."""
    return pd.DataFrame(
        {"model": c.model, "metric": first.name}
        | bounds(comparison.estimate(c, first))
        | {prefix + name: value for name, value in bounds(comparison.estimate(c, second)).items()}
        for c in comparison.contenders
        if comparison.score(c, first) and comparison.score(c, second)
    )


def _timed(contenders: list[Contender]) -> tuple[str | None, list[Contender]]:
    """The processor that trained the most models alone, and those models."""
    used = {c: {fit.processor for fit in c.fits} for c in contenders}
    counts = Counter(name for names in used.values() if len(names) == 1 for name in names if name)
    name = max(counts, key=counts.__getitem__, default=None)
    return name, [c for c in contenders if name and used[c] == {name}]


def cost_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    metric, models = comparison.select, [c for c in comparison.contenders if c in comparison.scored]
    models = [c for c in models if not c.fits[0].from_outside]
    if len(models) < 2:
        return
    data = pd.DataFrame(
        {"model": c.model, "metric": metric.name}
        | bounds(comparison.estimate(c, metric))
        | {cost: np.mean([fit.values.get(cost) or 0.0 for fit in c.fits]) for cost in _COSTS}
        for c in models
    )
    processor, timed = _timed(models)
    data.loc[[c not in timed for c in models], "train_seconds"] = np.nan
    costs = [cost for cost in _COSTS if (data[cost] > 0).sum() > 1]
    if not costs:
        return
    legend = model_legend(data[(data[costs] > 0).any(axis=1)], looks, linestyle="")
    figure, panels = frame(2.2, len(costs), legend=legend, sharey=True)
    for axes, cost in zip(panels, costs, strict=True):
        rows = data[data[cost] > 0]
        _draw_points(axes, rows, [cost] * 3, _ends(), looks)
        axes.locator_params(axis="x", nbins=4)
        log_scale(axes, "x", rows[cost])
        axes.set_xlabel(_COSTS[cost])
        axes.grid(axis="y")
    panels[0].set_ylabel(axis_title(metric, comparison.negatives))
    caption = "Quality against cost."
    if "train_seconds" in costs:
        caption += (
            f" Seconds are per fit, on one core ({processor}). They include a model's own "
            "selection and the refit, but no grid or search. Fits that train together share theirs."
        )
    if untimed := [c.model for c in models if c not in timed]:
        caption += (
            " Seconds on a GPU or on another processor do not compare, so there are none for "
            f"{listed(untimed, 3) if 'train_seconds' in costs else 'these models'}."
        )
    yield Chart("cost", f"{caption} {provenance(comparison, 'Bars', [metric])}", figure, data)


def coverage_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    metric, coverage = comparison.select, coverage_metric(comparison.protocol)
    data = _two_metrics(comparison, metric, coverage, "coverage_")
    if len(data) < 2:
        return
    figure, (axes,) = frame(2.4, legend=model_legend(data, looks, linestyle=""))
    _draw_points(axes, data, _ends("coverage_"), _ends(), looks)
    axes.set(xlabel=coverage.title, ylabel=axis_title(metric, comparison.negatives))
    axes.grid()
    caption = (
        "Accuracy against coverage: the share of the catalogue that is in the top "
        f"{coverage.k} of at least one test user. "
        f"{provenance(comparison, 'Bars', [metric, coverage])}"
    )
    yield Chart("coverage", caption, figure, data.assign(coverage_metric=coverage.name))


def catalogue_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    sampled = [replace(metric, full=False) for metric in comparison.panels[0] if metric.per_user]
    tables = {
        metric: data
        for metric in sampled
        if is_sampled(metric)
        and {metric, full := replace(metric, full=True)} <= {*comparison.metrics}
        if len(data := _two_metrics(comparison, metric, full, "full_"))
    }
    if not tables:
        return
    data = pd.concat(tables.values())
    figure, panels = frame(2.5, len(tables), legend=model_legend(data, looks, linestyle=""))
    for axes, (metric, rows) in zip(panels, tables.items(), strict=True):
        _draw_points(axes, rows, _ends(), _ends("full_"), looks)
        axes.set_xlabel(axis_title(metric, comparison.negatives))
        axes.set_ylabel(axis_title(replace(metric, full=True), comparison.negatives))
        axes.grid()
    caption = "Sampled against full-catalogue ranking."
    selected = replace(comparison.select, full=False)
    means = data.loc[data["metric"] == selected.name, ["mean", "full_mean"]].to_numpy()
    flips = [np.prod(a - b) < 0 for a, b in combinations(means, 2)]
    if flips and not any(flips):
        caption += f" On mean {selected.title}, both give the same order."
    elif flips:
        caption += (
            f" On mean {selected.title}, the two disagree on the order of {sum(flips)} of "
            f"{counted(len(flips), 'pair')} of models."
        )
    caption += f" {provenance(comparison, 'Bars', list(tables))}"
    yield Chart("sampled-against-full", caption, figure, data)
