"""What all figures share: their frame, their legend and their marks."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from scipy.interpolate import make_interp_spline

from harness.reports.style import Looks
from harness.reports.wording import one_line

WIDTH = 6.7  # inches: the text width of the PDF
LINE = 0.125  # inches: a line of small text
MOST_BANDS = 6  # more would blur into one another, so they become bars

_CONSOLE = Console()


def wrap(text: str, width: int) -> str:
    """Counts a wide character, such as a Chinese one, as two."""
    return "\n".join(line.plain.rstrip() for line in Text(one_line(text)).wrap(_CONSOLE, width))


def lines_in(texts: Sequence[str]) -> int:
    return 1 + max(text.count("\n") for text in texts)


def frame(
    height: float,
    columns: int = 1,
    rows: int = 1,
    legend: Mapping[str, dict[str, Any]] | None = None,
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    """Panels of `height` inches in all. The legend gets room of its own below."""
    labels = [wrap(label, 44) for label in legend or ()]
    legend_columns = _legend_columns(labels)
    below = max((row_heights(names).sum() for names in legend_columns), default=0)
    total = height + below

    figure = Figure(figsize=(WIDTH, total))
    figure.set_layout_engine("constrained", rect=(0, below / total, 1, height / total))
    if legend:
        figure.legend(
            [Line2D([], [], **line) for line in legend.values()],
            labels,
            loc="center",
            bbox_to_anchor=(0.5, below / 2 / total),
            ncols=len(legend_columns),
            handlelength=2.6,
            columnspacing=1.4,
        )
    return figure, list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)


def _legend_columns(labels: Sequence[str]) -> list[list[str]]:
    """The labels as Matplotlib deals them into columns, in the fewest rows that fit."""
    for rows in range(1, len(labels) + 1):
        parts = np.array_split(np.array(labels), ceil(len(labels) / rows))
        widths = [max(map(cell_len, "\n".join(part).split("\n"))) + 9 for part in parts]
        if sum(widths) <= 108:
            return [part.tolist() for part in parts]
    return []


def model_legend(data: pd.DataFrame, looks: Looks, **line: Any) -> dict[str, dict[str, Any]]:
    return {model: looks[model].line | line for model in data["model"].unique()}


def log_scale(axes: Axes, axis: str, values: Sequence[float] | pd.Series) -> None:
    """A log scale where the values span widely, with plain numbers on its ticks."""
    low, high = min(values), max(values)
    ticks = getattr(axes, f"{axis}axis")
    if low > 0 and high > 10 * low:
        axes.set(**{f"{axis}scale": "log"})
        ticks.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=7))
        ticks.set_minor_formatter(NullFormatter())
    ticks.set_major_formatter(FuncFormatter(lambda value, _: _compact(value)))


def _compact(value: float) -> str:
    size, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{suffix}"


def break_axis(axes: Axes, data: pd.DataFrame) -> bool:
    """Cut a wide empty stretch out of the y axis, so that a far model does not flatten the rest."""
    ends = data.melt("model", ["mean", "low", "high"], value_name="y").groupby("model")["y"]
    spans = ends.agg(["min", "max"]).sort_values("min")
    lows, highs = spans["min"].to_numpy(), spans["max"].cummax().to_numpy()
    gaps = lows[1:] - highs[:-1]
    if not len(gaps) or not 0.45 < gaps.max() / max(highs[-1] - lows[0], 1e-12) < 0.999:
        return False
    pad = 0.07 * (highs[-1] - lows[0] - gaps.max())
    at = gaps.argmax()
    bottom, start, end, top = lows[0] - pad, highs[at] + pad, lows[at + 1] - pad, highs[-1] + pad
    cut = end - start - pad
    values, places = [bottom, start, end, top], [bottom, start, end - cut, top - cut]
    forward, back = make_interp_spline(values, places, 1), make_interp_spline(places, values, 1)
    axes.set_yscale("function", functions=(forward, back))
    step = np.diff(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(bottom, top - cut))[0]
    ticks = step * np.arange(np.ceil(bottom / step), top / step)
    shown = []
    for low, high in (bottom, start), (end, top):  # each side needs a tick of its own
        middle = round((low + high) / 2, ceil(-np.log10(high - low)))
        shown += [tick for tick in ticks if low <= tick <= high] or [middle]
    axes.set(yticks=shown, ylim=(bottom, top))
    where: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "clip_on": False, "zorder": 5}
    axes.plot([0, 0], [start, end], color="white", linewidth=2, solid_capstyle="butt", **where)
    axes.plot(
        [0, 0], [start, end], "k", marker=[(-1, -0.4), (1, 0.4)], ls="", ms=7, mew=0.7, **where
    )
    return True


def name_ticks(axes: Axes, positions: Sequence[float], names: Sequence[str], room: int) -> None:
    """Names on an x axis that is `room` characters wide. Crowded ones slant and thin out."""
    gaps = np.diff(np.sort(axes.xaxis.get_transform().transform(np.array(positions, float))))
    each = max(int(room * gaps.min() / (gaps.sum() + gaps.min())) - 1, 1)
    words = [word for name in names for word in name.split()]
    wrapped = [wrap(name, each) for name in names]
    if max(map(cell_len, words), default=0) <= each and lines_in(wrapped) <= 3:
        axes.set_xticks(positions, wrapped)
    else:
        slanted = [wrap(name, 26) for name in names]
        every = ceil(3 * lines_in(slanted) / (each + 1))
        slanted = [name if n % every == 0 else "" for n, name in enumerate(slanted)]
        axes.set_xticks(positions, slanted, rotation=45, ha="right", rotation_mode="anchor")


def draw_curves(
    axes: Axes, data: pd.DataFrame, looks: Looks, bands: bool, joined: bool, room: float = 80
) -> None:
    """Each model's `mean` against `x`, from `low` to `high`. Bars stand side by side, and take
    `room` points in all.
    """
    models = data.groupby("model", sort=False)
    step = 0 if bands else min(6, room / data["x"].nunique() / models.ngroups)
    for n, (model, rows) in enumerate(models):
        look, rows = looks[str(model)], rows.sort_values("x")
        x, low, high = rows["x"], rows["low"], rows["high"]
        line: dict[str, Any] = {
            "linewidth": 1.3 if bands else 0.8,
            "linestyle": "-" if joined else "",
        }
        marks: list[Any] = [*axes.plot(x, rows["mean"], **look.line | line)]
        if bands and len(rows) > 1:
            axes.fill_between(x, low, high, color=look.colour, alpha=0.09, linewidth=0)
        else:
            marks.append(axes.vlines(x, low, high, color=look.colour, linewidth=0.8))
        shift = step * (n - (models.ngroups - 1) / 2)
        for mark in marks:
            mark.set_transform(
                offset_copy(axes.transData, axes.get_figure(True), shift, 0, "points")
            )
    if not bands:
        axes.margins(x=0.5 / max(data["x"].nunique() - 1, 1))
    axes.grid(axis="y")


def row_heights(names: Sequence[str]) -> np.ndarray:
    """In inches, for a list of names that are set one below another."""
    return np.array([0.09 + LINE * lines_in([name]) for name in names])


def draw_rows(axes: Axes, data: pd.DataFrame, names: Sequence[str], looks: Looks) -> None:
    """A named row for each `mean`, from `low` to `high`, the first at the top."""
    heights = row_heights(names)
    places = heights.cumsum() - heights / 2
    for y, row in zip(places, data.to_dict("records"), strict=True):
        look = looks[row["model"]]
        axes.plot([row["low"], row["high"]], [y, y], color=look.colour, linewidth=1.8)
        axes.plot(row["mean"], y, markersize=5.5, **look.line)
    axes.set_yticks(places, names)
    axes.set_ylim(heights.sum(), 0)
    axes.locator_params(axis="x", nbins=5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
