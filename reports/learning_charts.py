"""Learning curves: the validation score and the training loss."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.reports.canvas import frame, log_scale, model_legend
from harness.reports.comparison import Comparison, Contender
from harness.reports.document import Chart
from harness.reports.style import Looks
from harness.reports.wording import axis_title, range_meaning, scope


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
        "validation": axis_title(comparison.select, comparison.negatives, "Validation "),
        "loss": "Training loss",
    }
    curves = [_curve(contender, series) for contender in comparison.contenders for series in titles]
    if all(curve is None for curve in curves):
        return
    for unit, data in pd.concat(curves).groupby("unit", sort=False):
        shown = data.groupby("series", sort=False)
        figure, panels = frame(2.3, shown.ngroups, legend=model_legend(data, looks))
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
        caption += f" {scope(comparison)} {range_meaning(comparison, 'Bands')}"
        yield Chart(f"learning-by-{unit}", caption, figure, data)
