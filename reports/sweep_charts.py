"""Figures of a grid: a metric against each swept parameter, and heat maps for pairs of them."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colorizer import Colorizer, ColorizingArtist
from matplotlib.colors import Normalize

from harness.metrics import Column
from harness.reports.canvas import (
    LINE,
    MOST_BANDS,
    break_axis,
    draw_curves,
    frame,
    lines_in,
    model_legend,
    name_ticks,
    wrap,
)
from harness.reports.comparison import Comparison, Contender
from harness.reports.document import Chart
from harness.reports.style import Looks
from harness.reports.tables import bounds
from harness.reports.wording import (
    axis_title,
    listed,
    metric_title,
    number,
    provenance,
    value_title,
)

_AXIS_TITLES = {"dim": "Latent dimension", "depth": "Depth", "hidden": "Hidden layers"}
_REFERENCE: dict[str, Any] = {"linestyle": "--", "linewidth": 1, "markerfacecolor": "white"}
_PANELS_AT_ONCE = 6


def _rest(comparison: Comparison, shown: Sequence[str]) -> str:
    others = [name for name in comparison.swept if name not in shown]
    return f" Chosen on validation data: {listed(others)}." if others else ""


def sweep_data(comparison: Comparison, parameter: str, metrics: Sequence[Column]) -> pd.DataFrame:
    """A row per model, value and metric. A model that lacks the parameter has no value."""
    records = []
    for overall in comparison.contenders:
        points: dict[str | None, Contender] = {
            value_title(value): contender
            for value in comparison.swept[parameter]
            if (contender := comparison.best(overall.model, {parameter: value}))
        }
        records += [
            {"model": overall.model, "parameter": parameter, "value": value, "metric": metric.name}
            | bounds(comparison.estimate(contender, metric))
            for value, contender in list(points.items()) or [(None, overall)]
            for metric in metrics
        ]
    return pd.DataFrame(records)


def _evenness(values: Sequence[float] | np.ndarray) -> float:
    gaps = np.diff(np.sort(values))
    return gaps.min() / gaps.mean()


def _positions(axes: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Numbers lie on the scale that spreads them best, and anything else in the sweep's order."""
    places: list[float] = list(range(len(values)))
    if all(type(value) in (int, float) for value in values):
        places = values = sorted(values)
        linear, log = _evenness(values), _evenness(np.log(values)) if values[0] > 0 else 0
        if max(linear, log) < 0.25:  # such as 0, 0.001 and 0.1
            places = list(range(len(values)))
        elif log > linear:
            axes.set_xscale("log")
            axes.minorticks_off()
    titles = [value_title(value) for value in values]
    name_ticks(axes, places, titles, room=46)
    return dict(zip(titles, places, strict=True))


def sweep_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    for (parameter, values), metrics in product(comparison.swept.items(), comparison.panels):
        data = sweep_data(comparison, parameter, metrics)
        data = data.dropna(subset="mean")
        curves, references = data[data["value"].notna()], data[data["value"].isna()]
        if not (metrics := [m for m in metrics if m.name in set(curves["metric"])]):
            continue
        joined = not any(isinstance(value, str | bool) for value in values)
        bands = joined and curves["model"].nunique() <= MOST_BANDS
        legend = model_legend(curves, looks, linestyle="-" if joined else "")
        legend |= model_legend(references, looks, **_REFERENCE)
        figure, panels = frame(2.25, len(metrics), legend=legend)
        broken = False
        for axes, metric in zip(panels, metrics, strict=True):
            for row in references[references["metric"] == metric.name].to_dict("records"):
                look = looks[row["model"]]
                axes.axhline(row["mean"], clip_on=False, **look.line | _REFERENCE)
                if np.isfinite(row["low"]):
                    axes.axhspan(row["low"], row["high"], color=look.colour, alpha=0.07, lw=0)
            rows = curves[curves["metric"] == metric.name]
            places = rows["value"].map(_positions(axes, values))
            draw_curves(axes, rows.assign(x=places), looks, bands, joined)
            broken |= break_axis(axes, data[data["metric"] == metric.name])
            axes.set_xlabel(_AXIS_TITLES.get(parameter, parameter))
            axes.set_ylabel(axis_title(metric, comparison.negatives))
        caption = (
            f"{listed(map(metric_title, metrics))} against {parameter}."
            f"{_rest(comparison, [parameter])} "
            f"{provenance(comparison, 'Bands' if bands else 'Bars', metrics)}"
        )
        caption += " Dashed: not swept." * (not references.empty)
        caption += " Slashes on an axis mark an empty stretch that was cut out." * broken
        yield Chart("-".join([parameter, *(m.name for m in metrics)]), caption, figure, data)


def heat_maps(comparison: Comparison) -> Iterator[Chart]:
    metric = comparison.select
    for names in combinations(comparison.swept, 2):
        down, across = sorted(names, key=lambda name: -len(comparison.swept[name]))
        data = pd.DataFrame(
            {"model": model, down: value_title(y), across: value_title(x), "metric": metric.name}
            | bounds(comparison.estimate(contender, metric))
            for model in comparison.models
            for y, x in product(comparison.swept[down], comparison.swept[across])
            if (contender := comparison.best(model, {down: y, across: x}))
            and comparison.score(contender, metric)
        )
        if data.empty:
            continue
        palette = "YlGnBu" if metric.sign > 0 else "YlGnBu_r"
        colours = Colorizer(palette, Normalize(data["mean"].min(), data["mean"].max()))
        models = data["model"].unique()
        for start in range(0, len(models), _PANELS_AT_ONCE):
            shown = data[data["model"].isin(models[start : start + _PANELS_AT_ONCE])]
            yield _heat_map(comparison, shown, down, across, colours)


def _heat_map(
    comparison: Comparison, data: pd.DataFrame, down: str, across: str, colours: Colorizer
) -> Chart:
    ys, xs = ([value_title(v) for v in comparison.swept[name]] for name in (down, across))
    models = data.groupby("model", sort=False)
    columns = min(models.ngroups, 3 if len(xs) <= 3 else 2 if len(xs) <= 5 else 1)
    rows = ceil(models.ngroups / columns)
    columns = ceil(models.ngroups / rows)
    titles = [wrap(model, 72 // columns) for model in data["model"].unique()]
    height = rows * (0.55 + 0.3 * len(ys) + LINE * lines_in(titles))
    figure, panels = frame(max(height, 1.9), columns, rows, sharey=True)
    for axes, title, (_, cells) in zip(panels, titles, models, strict=False):
        means = cells.pivot(index=down, columns=across, values="mean").reindex(ys, columns=xs)
        edges = [np.arange(len(values) + 1) - 0.5 for values in (xs, ys)]
        axes.pcolormesh(*edges, means, colorizer=colours, ec="white", lw=0.5)
        for cell in cells.to_dict("records"):
            margin = cell["high"] - cell["mean"]
            text = number(cell["mean"]) + f"\n±{number(margin)}" * bool(np.isfinite(margin))
            dark = sum(colours.cmap(colours.norm(cell["mean"]))[:3]) < 1.6
            style = {"color": "white" if dark else "black", "size": 6.5, "in_layout": False}
            x, y = xs.index(cell[across]), ys.index(cell[down])
            axes.text(x, y, text, None, ha="center", va="center", **style)
        name_ticks(axes, range(len(xs)), xs, room=80 // columns)
        axes.set_yticks(range(len(ys)), [wrap(y, 22) for y in ys])
        axes.set(title=title, xlabel=_AXIS_TITLES.get(across, across))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    for axes in panels[::columns]:
        axes.set_ylabel(_AXIS_TITLES.get(down, down))
    for axes in panels[models.ngroups :]:
        axes.set_axis_off()
    title = axis_title(comparison.select, comparison.negatives)
    bar = figure.colorbar(
        ColorizingArtist(colours), ax=panels, label=title, fraction=0.04, aspect=18 * rows
    )
    if bar.solids:
        bar.solids.set_rasterized(False)
        bar.solids.set_edgecolor("face")
    caption = (
        f"{metric_title(comparison.select)} by {down} and {across}. Darker is better."
        f"{_rest(comparison, [down, across])} {provenance(comparison, '±', [comparison.select])}"
    )
    return Chart(f"{down}-by-{across}", caption, figure, data)
