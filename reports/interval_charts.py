"""Figures of interval rows: the leaderboard, the paired differences and attention weights."""

from collections.abc import Iterator

import pandas as pd

from harness.reports.canvas import draw_rows, frame, row_heights, wrap
from harness.reports.comparison import Comparison
from harness.reports.document import MARK, Chart
from harness.reports.style import GREY, Looks
from harness.reports.tables import bounds, family_title, pair_records
from harness.reports.wording import (
    axis_title,
    p_statement,
    provenance,
    range_meaning,
    scope,
)

_NAME_WIDTH = 36
_AXIS_HEIGHT = 0.65  # inches, for the ticks and a title of two lines


def leaderboard_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    if not (board := comparison.scored):
        return
    metrics = comparison.panels[0]
    data = pd.DataFrame(
        {"model": c.model, "setting": c.tuning, "metric": metric.name}
        | bounds(comparison.estimate(c, metric))
        for metric in metrics
        for c in board
    )
    names = [wrap(f"{c.model} ({c.tuning})", _NAME_WIDTH) for c in board]
    figure, panels = frame(_AXIS_HEIGHT + row_heights(names).sum(), len(metrics), sharey=True)
    for axes, metric in zip(panels, metrics, strict=True):
        draw_rows(axes, data[data["metric"] == metric.name], names, looks)
        axes.set_xlabel(axis_title(metric, comparison.negatives))
    caption = f"The models, the best {comparison.select.title} first."
    caption += f" {provenance(comparison, 'Bars', metrics)}"
    if any(pair.lead.has_interval for pair in comparison.pairs):
        caption += " Two models can differ though their bars overlap: the paired test decides."
    yield Chart("leaderboard", caption, figure, data)


def difference_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    pairs, metric = comparison.main_pairs, comparison.select
    if not any(pair.lead.has_interval for pair in pairs):
        return
    data, model = pair_records(pairs), pairs[0].model.model
    names = [wrap(pair.other.model, _NAME_WIDTH) for pair in pairs]
    label = wrap(axis_title(metric, comparison.negatives, f"Lead of {model} in "), 56)
    figure, (axes,) = frame(0.55 + row_heights(names).sum() + 0.13 * label.count("\n"))
    axes.axvline(0, color=GREY, linewidth=0.8)
    draw_rows(axes, data.assign(model=data["against"]), names, looks)
    axes.set_xlabel(label)
    verdicts = [p_statement(pair.holm_p) + f" {MARK}" * pair.significant for pair in pairs]
    right = axes.secondary_yaxis("right")
    right.set_yticks(axes.get_yticks(), verdicts)
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    caption = (
        f"The lead of {model} over each other model, paired on the same test data. "
        f"{provenance(comparison, 'Bars', [metric])} The p-values have Holm's adjustment for "
        f"{family_title(comparison)}, and the bars do not. {MARK}: p < 0.05."
    )
    yield Chart("differences", caption, figure, data)


def attention_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    for contender in comparison.contenders:
        weights = pd.DataFrame(
            [
                (*name.split("/", 2)[1:], value)
                for fit in contender.fits
                for name, value in zip(
                    fit.arrays.get("diagnostics.name", ()),
                    fit.arrays.get("diagnostics.value", ()),
                    strict=True,
                )
                if name.startswith("attention/")
            ],
            columns=["side", "pair", "weight"],
        )
        if weights.empty:
            continue
        groups = weights.groupby(["side", "pair"], sort=False, as_index=False)["weight"]
        data = groups.agg(mean="mean", low="min", high="max").assign(model=contender.model)
        data = data.sort_values(["side", "mean"], ascending=False)
        sides = data.groupby("side", sort=False)
        names = {side: [wrap(pair, 24) for pair in rows["pair"]] for side, rows in sides}
        height = 0.75 + max(row_heights(pairs).sum() for pairs in names.values())
        figure, panels = frame(height, sides.ngroups)
        for axes, (side, rows) in zip(panels, sides, strict=True):
            axes.axvline(1 / len(rows), color=GREY, linewidth=0.8, linestyle=":")
            draw_rows(axes, rows, names[side], looks)
            axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
            axes.set(title=f"{str(side).capitalize()} fields", xlabel="Mean attention weight")
        caption = (
            f"The attention that {contender.model} gives to each pair of fields. "
            f"{scope(comparison)} {range_meaning(comparison, 'Bars')} Dotted line: equal weights."
        )
        yield Chart("attention", caption, figure, data)
