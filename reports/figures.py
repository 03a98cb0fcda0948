"""Draws a comparison's table. Every estimate comes with its interval."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.reports.estimates import Comparison
from harness.reports.style import Look, metric_title, setting_title

_WIDTH = 6.7  # inches: the text width of the PDF


def _heading(comparison: Comparison, mark: str) -> str:
    data, repeats = comparison.dataset, comparison.repeats
    name = f"{data.name} data" if data.synthetic else data.name
    over = "users and repeats" if repeats > 1 else "users"
    count = f"mean of {repeats} repeats" if repeats > 1 else "one repeat"
    return f"{name}, {count}. {mark}: 95% bootstrap intervals over {over}."


def _panels(figure: Figure, comparison: Comparison, metrics: Sequence[str], **how: Any) -> Any:
    panels = figure.subplots(1, len(metrics), squeeze=False, **how)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        pool = "the full catalogue" if metric.startswith("full_") else None
        pool = pool or f"{comparison.dataset.protocol.candidates} sampled items"
        axes.set_title(f"{metric_title(metric.removeprefix('full_'))} against {pool}")
    return panels


def _place(axes: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Set the x axis for a parameter's values, and give each one's position, by its text."""
    numeric = all(
        isinstance(value, int | float) and not isinstance(value, bool) for value in values
    )
    positions = list(values) if numeric else list(range(len(values)))
    if numeric and min(values) > 0 and max(values) >= 8 * min(values):
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(positions, [str(value) for value in values])
    return dict(zip(map(str, values), positions, strict=True))


def sweep_figure(
    comparison: Comparison,
    metrics: Sequence[str],
    parameter: str,
    others: Mapping[str, Any],
    looks: Mapping[str, Look],
) -> Figure:
    """Metrics against `parameter`, where the other swept parameters have the values `others`."""
    table = comparison.table
    table = table[[all(p.get(k, v) == v for k, v in others.items()) for p in table["point"]]]
    values = list(
        {str(p[parameter]): p[parameter] for p in table["point"] if parameter in p}.values()
    )
    labels = [textwrap.fill(model, 30) for model in table["model"].unique()]
    legend_height = 0.15 * np.ceil(len(labels) / 3) * max(1 + label.count("\n") for label in labels)
    figure = Figure(figsize=(_WIDTH, 3.1 + legend_height), layout="constrained")
    handles = {}
    for axes, metric in zip(_panels(figure, comparison, metrics), metrics, strict=True):
        positions = _place(axes, values)
        for model, rows in table[table["metric"] == metric].groupby("model", sort=False):
            look = looks[str(model)]
            line: dict[str, Any] = {"color": look.colour, "marker": look.marker, "markersize": 4}
            band: dict[str, Any] = {"color": look.colour, "alpha": 0.12, "linewidth": 0}
            if parameter in rows["point"].iloc[0]:
                rows = rows.assign(x=[positions[str(p[parameter])] for p in rows["point"]])
                rows = rows.sort_values("x")
                axes.plot(rows["x"], rows["mean"], linewidth=1.3, **line)
                axes.fill_between(rows["x"], rows["low"], rows["high"], **band)
                if len(rows) == 1:  # a band of no width would not show
                    axes.vlines(rows["x"], rows["low"], rows["high"], color=look.colour)
            else:  # a reference line, marked at the edges, away from the curves
                line |= {"linestyle": "--", "markerfacecolor": "white"}
                axes.axhline(rows["mean"].iloc[0], linewidth=1, clip_on=False, **line)
                axes.axhspan(rows["low"].iloc[0], rows["high"].iloc[0], **band)
            handles[model] = Line2D([], [], **line)
        axes.set(xlabel=parameter, ylabel=metric_title(metric))
        axes.grid(axis="y")
    figure.legend(handles.values(), labels, loc="outside lower center", ncols=3)
    heading = [_heading(comparison, "Bands"), *(f"{k} = {v}." for k, v in others.items())]
    figure.suptitle(textwrap.fill(" ".join(heading), 105), fontsize=8)
    return figure


def leaderboard_figure(
    comparison: Comparison, metrics: Sequence[str], looks: Mapping[str, Look]
) -> Figure:
    """A row per setting, in the sweep's order."""
    table = comparison.table
    first = table[table["metric"] == metrics[0]]
    names = [textwrap.fill(name, 32) for name in map(setting_title, first["model"], first["point"])]
    row_height = 0.1 + 0.14 * max(1 + name.count("\n") for name in names)
    figure = Figure(figsize=(_WIDTH, 1.0 + row_height * len(names)), layout="constrained")
    panels = _panels(figure, comparison, metrics, sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        for y, row in enumerate(table[table["metric"] == metric].to_dict("records")):
            look = looks[row["model"]]
            axes.hlines(y, row["low"], row["high"], color=look.colour, linewidth=2)
            axes.plot(row["mean"], y, color=look.colour, marker=look.marker, markersize=5)
        axes.set_xlabel(metric_title(metric))
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    figure.suptitle(_heading(comparison, "Bars"), fontsize=8)
    return figure
