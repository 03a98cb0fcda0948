"""Figures of how the models behave: as they learn, for their cost, and for whom."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from harness.reports.canvas import MOST_BANDS, draw_curves, frame, log_scale, model_legend
from harness.reports.comparison import Comparison, Contender
from harness.reports.document import Chart
from harness.reports.style import Looks
from harness.reports.tables import bounds
from harness.reports.wording import (
    counted,
    interval_meaning,
    listed,
    metric_title,
    range_meaning,
    scope,
)

_ACTIVITY_GROUPS = 5
_FEWEST_USERS = 10  # in a group, in every repeat


def _curve(contender: Contender, series: str) -> pd.DataFrame | None:
    """Over the epochs that every repeat reached: later means would be of the survivors only."""
    curves = []
    for fit in contender.fits:
        values = fit.arrays.get(f"curve.{series}", np.empty(0))
        curves.append(pd.Series(values, fit.arrays.get("curve.step", 1 + np.arange(len(values)))))
    table = pd.concat(curves, axis=1, join="inner").replace([np.inf, -np.inf], np.nan).dropna()
    if table.empty:
        return None
    unit = "step" if "curve.step" in contender.fits[0].arrays else "epoch"
    spread = {"mean": table.mean(axis=1), "low": table.min(axis=1), "high": table.max(axis=1)}
    about = {"model": contender.model, "series": series, "unit": unit, "x": table.index}
    return pd.DataFrame(about | spread)


def learning_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    titles = {
        "validation": f"Validation {metric_title(comparison.select)}",
        "loss": "Training loss",
    }
    curves = [_curve(contender, series) for contender in comparison.contenders for series in titles]
    if all(curve is None for curve in curves):
        return
    for unit, data in pd.concat(curves).groupby("unit", sort=False):
        note = f"{scope(comparison)} {range_meaning(comparison, 'Bands')}"
        shown = data.groupby("series", sort=False)
        figure, panels = frame(note, 2.3, shown.ngroups, legend=model_legend(data, looks))
        for axes, (series, rows) in zip(panels, shown, strict=True):
            for model, curve in rows.groupby("model", sort=False):
                look, x = looks[str(model)], curve["x"]
                marked = list(range(len(x) - 1, -1, -max(1, len(x) // 4)))
                axes.plot(x, curve["mean"], markevery=marked, markersize=4, **look.line)
                axes.fill_between(x, curve["low"], curve["high"], fc=look.colour, alpha=0.11)
            if series == "loss":
                log_scale(axes, "y", rows["mean"])
            axes.set(xlabel=str(unit).capitalize(), ylabel=titles[str(series)])
            axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
            axes.grid(axis="y")
        caption = "Learning curves, before any refit."
        if len(comparison.repeats) > 1:
            caption += " Each ends where the first of its repeats stopped."
        yield Chart(f"learning-by-{unit}", caption, figure, data)


def cost_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    titles = {"train_seconds": "Training seconds per fit", "parameter_count": "Parameters"}
    metric = comparison.select
    data = pd.DataFrame(
        {"model": c.model, "metric": metric}
        | bounds(comparison.estimate(c, metric))
        | {cost: np.mean([fit.values.get(cost) or 0 for fit in c.fits]) for cost in titles}
        for c in comparison.contenders
    )
    costs = [cost for cost in titles if (data[cost] > 0).sum() > 1]
    if not costs:
        return
    note = f"{scope(comparison)} {interval_meaning(comparison, 'Bars')}"
    legend = model_legend(data, looks, linestyle="")
    figure, panels = frame(note, 2.2, len(costs), legend=legend, sharey=True)
    for axes, cost in zip(panels, costs, strict=True):
        rows = data[data[cost] > 0]
        for row in rows.to_dict("records"):
            look = looks[row["model"]]
            axes.plot([row[cost]] * 2, [row["low"], row["high"]], color=look.colour, linewidth=0.9)
            axes.plot(row[cost], row["mean"], markersize=5.5, **look.line)
        axes.locator_params(axis="x", nbins=4)
        log_scale(axes, "x", rows[cost])
        axes.set_xlabel(titles[cost])
        axes.grid(axis="y")
    panels[0].set_ylabel(metric_title(metric))
    devices = {str(f.values.get("hardware")) for c in comparison.contenders for f in c.fits}
    caption = (
        f"Quality against cost, on {listed(sorted(devices))}. A fit's seconds are its share of "
        "the time of the fits that trained with it, without any grid or search."
    )
    yield Chart("cost", caption, figure, data)


def catalogue_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    metrics = comparison.metric_pairs[0]
    if comparison.protocol.task != "ranking" or not comparison.protocol.full:
        return
    data = pd.DataFrame(
        {"model": c.model, "metric": metric}
        | bounds(comparison.estimate(c, metric))
        | {f"full_{k}": v for k, v in bounds(comparison.estimate(c, f"full_{metric}")).items()}
        for metric in metrics
        for c in comparison.contenders
    )
    note = f"{scope(comparison)} {interval_meaning(comparison, 'Bars')}"
    figure, panels = frame(note, 2.4, 2, legend=model_legend(data, looks, linestyle=""))
    for axes, metric in zip(panels, metrics, strict=True):
        for row in data[data["metric"] == metric].to_dict("records"):
            look, x, y = looks[row["model"]], row["mean"], row["full_mean"]
            across, up = [row["low"], row["high"]], [row["full_low"], row["full_high"]]
            axes.plot(across, [y, y], [x, x], up, color=look.colour, linewidth=0.8, alpha=0.7)
            axes.plot(x, y, markersize=5.5, zorder=3, **look.line)
        title = metric_title(metric)
        axes.set(xlabel=f"{title}, sampled items", ylabel=f"{title}, full catalogue")
        axes.locator_params(nbins=5)
        axes.grid()
    means = data.loc[data["metric"] == comparison.select, ["mean", "full_mean"]].to_numpy()
    flips = [np.prod(a - b) < 0 for a, b in combinations(means, 2)]
    caption = "Sampled against full-catalogue ranking."
    if flips and not any(flips):
        caption += f" On mean {metric_title(comparison.select)}, both give the same order."
    elif flips:
        caption += (
            f" On mean {metric_title(comparison.select)}, the two disagree on the order of "
            f"{sum(flips)} of {counted(len(flips), 'pair')} of models."
        )
    yield Chart("sampled-against-full", caption, figure, data)


def activity_groups(comparison: Comparison) -> list[range]:
    """Ranges of users' known rows, with about equally many users in each."""
    repeats = []
    for fit in comparison.contenders[0].fits:
        _, first = np.unique(fit.arrays["evidence.user"], return_index=True)
        repeats.append(fit.arrays["evidence.activity"][first])
    pooled = np.concatenate(repeats)
    edges, end = [int(pooled.min())], int(pooled.max()) + 1
    for share in np.arange(1, _ACTIVITY_GROUPS) / _ACTIVITY_GROUPS:
        edge = max(int(np.quantile(pooled, share)), edges[-1] + 1)
        sizes = [(((edges[-1] <= a) & (a < edge)).sum(), (a >= edge).sum()) for a in repeats]
        if np.min(sizes) >= _FEWEST_USERS:
            edges.append(edge)
    return [range(start, stop) for start, stop in pairwise([*edges, end])]


def activity_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    groups, metric = activity_groups(comparison), comparison.select
    if len(groups) < 2:
        return
    data = pd.DataFrame(
        {"model": c.model, "metric": metric, "x": n, "fewest_rows": g[0], "most_rows": g[-1]}
        | bounds(comparison.estimate(c, metric, g))
        for c in comparison.contenders
        for n, g in enumerate(groups)
    )
    bands = len(comparison.models) <= MOST_BANDS
    note = f"{scope(comparison)} {interval_meaning(comparison, 'Bands' if bands else 'Bars')}"
    figure, (axes,) = frame(note, 2.3, legend=model_legend(data, looks))
    draw_curves(axes, data, looks, bands, joined=True)
    names = [f"{g[0]:,}–{g[-1]:,}" if len(g) > 1 else f"{g[0]:,}" for g in groups]
    axes.set_xticks(range(len(groups)), names)
    axes.set(xlabel="The user's interactions outside the test set", ylabel=metric_title(metric))
    caption = "Quality by user activity. The groups are cut at fifths of the users, as ties allow."
    yield Chart("activity", caption, figure, data.drop(columns="x"))
