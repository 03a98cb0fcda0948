"""What the searches did: their progress, their choices, and which parameters mattered."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from harness.config.space import Dimension, Range
from harness.reports.canvas import MOST_BANDS, draw_rows, frame, model_legend, row_heights, wrap
from harness.reports.document import Block, Cell, Chart, Table
from harness.reports.results import Results, Setting
from harness.reports.style import Looks
from harness.reports.wording import (
    ABSENT,
    axis_title,
    counted,
    dataset_title,
    dimension_title,
    metric_phrase,
    number,
    setting_title,
    value_title,
)

OWN_CHOICE = "the model's own choice"


def search_section(results: Results, looks: Looks) -> Iterator[Block]:
    if searched := [setting for setting in results.settings if setting.searches]:
        yield _progress_chart(results, searched, looks)
        yield _gains_table(results, searched)
        yield from _chosen_tables(results, searched)
        yield from _importance_charts(results, searched, looks)


def _note(results: Results, searched: list[Setting], marks: str) -> str:
    name, counts = dataset_title(results.dataset), {len(setting.searches) for setting in searched}
    if counts == {1}:
        return f"On {name}, one search for each model."
    count = f"{'up to ' * (len(counts) > 1)}{max(counts)}"
    spread = f" {marks}: lowest to highest repeat." * bool(marks)
    return f"On {name}, mean of {count} repeats' searches.{spread}"


def _spread(values: pd.DataFrame) -> pd.DataFrame:
    """Of each row."""
    ends = {"low": values.min(axis=1), "high": values.max(axis=1)}
    return pd.DataFrame({"mean": values.mean(axis=1)} | ends)


def _progress_chart(results: Results, searched: list[Setting], looks: Looks) -> Chart:
    protocol = results.dataset.protocol
    scores = pd.DataFrame(
        {"model": s.record.model, "repeat": repeat, "candidates": c["number"] + 1}
        | {"merit": np.nan if c["score"] is None else protocol.sign * c["score"]}
        for s in searched
        for repeat, history in s.searches.items()
        for c in history
    )
    curves = []
    for model, rows in scores.groupby("model", sort=False):
        merit = rows.groupby(["candidates", "repeat"])["merit"].max().unstack()  # over any grid
        best = protocol.sign * merit.cummax().ffill().dropna()
        curves.append(_spread(best).reset_index().assign(model=model))
    data = pd.concat(curves)[["model", "candidates", "mean", "low", "high"]]
    bands = len(curves) <= MOST_BANDS
    figure, (axes,) = frame(2.5, legend=model_legend(data, looks))
    for model, rows in data.groupby("model", sort=False):
        look, x = looks[str(model)], rows["candidates"]
        axes.step(x, rows["mean"], where="post", markevery=[0, -1], **look.line)
        if bands:
            axes.fill_between(x, rows["low"], rows["high"], step="post", fc=look.colour, alpha=0.11)
    axes.set_xlabel("Candidates")
    axes.set_ylabel(axis_title(protocol.selected, results.negatives, "Best validation "))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.grid(axis="y")
    caption = "The best validation score against the search's budget. The first candidate is the"
    caption += " starting setting. A curve that still improves at its end wants more candidates."
    caption += f" {_note(results, searched, 'Bands' * bands)}"
    return Chart("search-progress", caption, figure, data)


def _chosen(setting: Setting) -> list[dict[str, Any]]:
    return [c for history in setting.searches.values() for c in history if c["chosen"]]


def _gains_table(results: Results, searched: list[Setting]) -> Table:
    protocol, records, cells = results.dataset.protocol, [], []
    processors = {fit.processor for fit in results.finished if not fit.from_outside}
    timed = len(processors) == 1 and None not in processors  # or else seconds do not compare
    for setting in searched:
        histories = list(setting.searches.values())
        candidates = [candidate for history in histories for candidate in history]
        start = np.array([history[0]["score"] for history in histories], float).mean()
        best = np.mean([candidate["score"] for candidate in _chosen(setting)])
        scores = {"start": start, "chosen": best, "gain": protocol.sign * (best - start)}
        states = Counter(candidate["status"] for candidate in candidates)
        counts = {
            "candidates": len(candidates),
            "pruned": states["pruned"],
            "failed": states["failed"] + states["skipped"],
        }
        seconds = sum(candidate["train_seconds"] for candidate in candidates)
        cost = {"seconds": seconds} if timed else {}
        records.append({"model": setting_title(setting)} | scores | counts | cost)
        texts = [*map(number, scores.values()), *(f"{n:,}" for n in counts.values())]
        cells.append([*map(Cell, [setting_title(setting), *texts, *[f"{seconds:,.1f}"] * timed])])
    data = pd.DataFrame(records)
    caption = (
        f"What the searches gained on {results.dataset.name}, in mean validation "
        f"{metric_phrase(protocol.selected, results.negatives)}. The best of many scores is "
        f"optimistic, so expect less on test data. Counts{' and CPU seconds of training' * timed} "
        "are totals over the repeats."
    )
    return Table("search", caption, [*data.columns.str.capitalize()], cells, 1, data)


def _summary(dimension: Dimension, values: list[Any]) -> str:
    numbers = [v for v in values if v is not None and isinstance(dimension, Range)]
    others = Counter(value_title(value) for value in values if value not in numbers)
    parts = [f"{value} ({n}×)" for value, n in others.most_common()]
    if numbers:
        low, median, high = (float(f"{v:.3g}") for v in np.quantile(numbers, [0, 0.5, 1]))
        parts.insert(0, f"{median:g}" + f" ({low:g} to {high:g})" * (low < high))
    return "; ".join(parts)


def starting_title(setting: Setting, name: str) -> str:
    """The first candidate's value. A parameter that was left open is the model's to choose."""
    firsts = (json.loads(history[0]["values"]) for history in setting.searches.values())
    value = next(firsts, setting.record.params)[name]
    space = setting.record.space[name]
    if value is None and (isinstance(space, Range) or None not in space):
        return OWN_CHOICE if setting.searches else ""
    return f"{value:.4g}" if isinstance(value, float) else value_title(value)


def _chosen_tables(results: Results, searched: list[Setting]) -> Iterator[Table]:
    """From the fits that are compared, which also know what a winner left to the model."""
    records, cells = [], []
    for setting in searched:
        repeats = results.repeats if setting in results.compared else list(setting.fits)
        repeats = repeats[: len(setting.record.search_ids)]  # a shared search chose once
        title, choices = setting_title(setting), {n: setting.fits[n].choice for n in repeats}
        for n, (name, dimension) in enumerate(setting.record.space.items()):
            values = {repeat: choice[name] for repeat, choice in choices.items()}
            texts = [title * (n == 0), name, dimension_title(dimension)]
            texts += [starting_title(setting, name), _summary(dimension, [*values.values()])]
            cells.append([Cell(text or ABSENT * bool(x)) for x, text in enumerate(texts)])
            records += [
                {"model": title, "parameter": name, "repeat": repeat, "chosen": value}
                for repeat, value in values.items()
            ]
    if not records:
        return
    caption = (
        f"The settings that the searches chose on {results.dataset.name}: over the repeats, the "
        "median and the extremes, or how often each choice won. A value at the end of its range "
        "suggests a wider one."
    )
    header = ["Model", "Parameter", "Space", "Start", "Chosen"]
    yield Table("search-choices", caption, header, cells, 5, pd.DataFrame(records))


def _importance_charts(results: Results, searched: list[Setting], looks: Looks) -> Iterator[Chart]:
    from harness.search.sampler import FEWEST_FOR_IMPORTANCE, Observation, importances

    sign, parts = results.dataset.protocol.sign, []
    for setting in (s for s in searched if len(s.record.space) > 1):
        shares = {}
        for repeat, history in setting.searches.items():
            scored = [c for c in history if c["score"] is not None]
            seen = [Observation(json.loads(c["values"]), sign * c["score"]) for c in scored]
            if found := importances(setting.record.space, seen):
                shares[repeat] = found
        if shares:
            rows = _spread(pd.DataFrame(shares)).sort_values("mean", ascending=False)
            about = {"model": setting.record.model, "setting": setting_title(setting)}
            parts.append(rows.reset_index(names="parameter").assign(**about))
    if not parts:
        return
    data = pd.concat(parts)[["model", "setting", "parameter", "mean", "low", "high"]]
    names = [wrap(f"{row.setting}: {row.parameter}", 44) for row in data.itertuples()]
    figure, (axes,) = frame(0.55 + row_heights(names).sum())
    draw_rows(axes, data, names, looks)
    axes.set(xlabel="Share of the model's importance", xlim=(-0.02, 1.02))
    caption = (
        "Which parameters mattered, by PED-ANOVA: how far the best quarter of a search's "
        "candidates stand from all of them in each. It is rough, and holds for these ranges only. "
        f"It needs two parameters and {counted(FEWEST_FOR_IMPORTANCE, 'distinct score')}. "
        f"{_note(results, searched, 'Bars')}"
    )
    yield Chart("search-importance", caption, figure, data)
