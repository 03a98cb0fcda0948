"""The tables that a paper prints over all its data sets: the main table and the ablation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil, isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from harness.config.report import ReportOptions
from harness.metrics import Column
from harness.reports.comparison import Comparison, Pair
from harness.reports.document import Band, Cell, PaperTable
from harness.reports.statistics import Estimate
from harness.reports.tables import bounds, mark_of, marks_meaning
from harness.reports.wording import (
    counted,
    dataset_title,
    is_sampled,
    listed,
    number,
    percentage,
    repeats_phrase,
)

# What a page of two columns holds: numbers across it, plain and with their changes, and lines.
_ACROSS, _ACROSS_WITH_CHANGES, _DOWN = 10, 6, 52
_LINES_AROUND_ROWS = 4
_CHARACTERS_IN_A_NAME = 44  # on one line


@dataclass(frozen=True)
class _Scores:
    """A column of a table: one metric on one data set, by model."""

    comparison: Comparison
    metric: Column
    estimates: dict[str, Estimate]  # of the models that have it, the best first
    tests: dict[str, Pair]

    def mean(self, model: str | None) -> float:
        return self.estimates[model].mean if model in self.estimates else nan

    def cell(self, model: str) -> Cell:
        mean, means = self.mean(model), [estimate.mean for estimate in self.estimates.values()]
        # Those that share the first place leave no second.
        place = means.index(mean) if model in self.estimates else None
        digits = len(f"{max(map(abs, means), default=0):.0f}")
        text = number(mean, decimals=max(5 - digits, 0))
        return Cell(text, "", place == 0, place == 1, mark_of(self.tests.get(model)))

    def change(self, model: str | None, base: str | None) -> float:
        """As a share of the base's score."""
        size = abs(self.mean(base))
        return (self.mean(model) - self.mean(base)) / size if size else nan

    def gain(self, model: str | None) -> float:
        """Over the best of the others. It is positive where the model is the better."""
        other = next((name for name in self.estimates if name != model), None)
        return self.metric.sign * self.change(model, other)

    def record(self, model: str) -> dict[str, Any]:
        about = {"dataset": self.comparison.dataset.name, "model": model}
        cell, test = self.cell(model), self.tests.get(model)
        return (
            about
            | {"metric": self.metric.name}
            | bounds(self.estimates.get(model, Estimate(nan)))
            | {"best": cell.bold, "second": cell.underlined}
            | {"p": test.lead.p if test else nan, "holm_p": test.holm_p if test else nan}
            | {"significant": bool(cell.mark)}
        )


def _scores(comparison: Comparison, models: Sequence[str], pairs: Sequence[Pair]) -> list[_Scores]:
    shown = [contender for contender in comparison.contenders if contender.model in models]
    return [
        _Scores(
            comparison,
            metric,
            {
                contender.model: comparison.estimate(contender, metric)
                for contender in comparison.ranked(shown, metric)
                if comparison.score(contender, metric)
            },
            {pair.other.model: pair for pair in pairs if pair.metric == metric},
        )
        for metric in comparison.main_metrics
    ]


def _in_bands(groups: Sequence[list[_Scores]], across: int) -> list[list[_Scores]]:
    """Bands of about equal width. A data set's columns stay together, if they fit across."""
    parts = [part for group in groups for part in _even_parts(group, across)]
    bands = _even_parts(parts, across // max(map(len, parts)))
    return [[column for part in band for column in part] for band in bands]


def _even_parts(whole: Sequence[Any], most: int) -> list[list[Any]]:
    places = np.array_split(np.arange(len(whole)), ceil(len(whole) / most))
    return [[whole[n] for n in part] for part in places]


def _band(columns: Sequence[_Scores], rows: list[list[Cell]], footer: list[list[Cell]]) -> Band:
    spans = []
    for comparison, group in groupby(columns, lambda column: column.comparison):
        sampled = f", sampled: {comparison.negatives}" * is_sampled(comparison.select)
        spans.append((dataset_title(comparison.dataset) + sampled, len(list(group))))
    titles = [c.metric.title + "↓" * (c.metric.sign < 0) for c in columns]
    return Band(["Model", *titles], rows, spans, footer)


def _pages(
    name: str, caption: str, bands: Sequence[tuple[Band, list[dict[str, Any]]]]
) -> Iterator[PaperTable]:
    """More bands than a page holds go into further tables."""
    rows = bands[0][0].rows
    lines = _LINES_AROUND_ROWS + sum(ceil(len(row[0].text) / _CHARACTERS_IN_A_NAME) for row in rows)
    for page in _even_parts(bands, max(_DOWN // lines, 1)):
        data = pd.DataFrame(record for _, records in page for record in records)
        yield PaperTable(name, caption, [band for band, _ in page], data)


def _by_dataset(comparisons: Sequence[Comparison], phrases: Sequence[str]) -> str:
    """The one phrase, or each with the data sets that it holds for."""
    names: dict[str, list[str]] = {}
    for comparison, phrase in zip(comparisons, phrases, strict=True):
        names.setdefault(phrase, []).append(comparison.dataset.name)
    several = len(names) > 1
    return "; ".join(phrase + f" on {listed(on)}" * several for phrase, on in names.items())


def _protocol(comparison: Comparison) -> str:
    if comparison.protocol.task == "rating":
        return "rating errors"
    if comparison.select.full:
        return "ranking of the full catalogue"
    return f"sampled ranking among {comparison.negatives}"


def _notes(columns: Sequence[_Scores]) -> str:
    comparisons = list(dict.fromkeys(column.comparison for column in columns))
    kinds, repeats = ([*map(phrase, comparisons)] for phrase in (_protocol, repeats_phrase))
    lower = " ↓: lower is better." * any(column.metric.sign < 0 for column in columns)
    return (
        f"{_by_dataset(comparisons, kinds)} ({_by_dataset(comparisons, repeats)}).{lower} The best "
        "is in bold, and the second underlined."
    )


def _marks(families: dict[Comparison, list[Pair]], model: str, noun: str) -> str:
    tested = {c: pairs for c, pairs in families.items() if any(p.lead.has_interval for p in pairs)}
    if not tested:
        return ""
    sizes = [counted(len(pairs), noun) for pairs in tested.values()]
    family = _by_dataset(list(tested), sizes)
    family += " on each data set" * (len(sizes) > 1 and len(set(sizes)) == 1)
    marked = [pair for pairs in tested.values() for pair in pairs]
    return " " + marks_meaning(marked, model, family)


def main_tables(
    comparisons: Sequence[Comparison], order: Sequence[str], options: ReportOptions
) -> Iterator[PaperTable]:
    """`order` has the sweep's models. A paper may want its variants in the ablation only."""
    found = {model for comparison in comparisons for model in comparison.models}
    focus = options.focus if any(comparison.focus for comparison in comparisons) else None
    models = sorted((m for m in order if m in found), key=lambda model: model == focus)
    if models:
        yield from _main_tables("main", comparisons, models, focus)
    kept = [model for model in models if model == focus or model not in options.ablation[1:]]
    if 1 < len(kept) < len(models):
        yield from _main_tables("main-without-variants", comparisons, kept, focus)


def _main_tables(
    name: str, comparisons: Sequence[Comparison], models: Sequence[str], focus: str | None
) -> Iterator[PaperTable]:
    tested = [comparison for comparison in comparisons if comparison.focus or not focus]
    groups = [_scores(c, models, c.marked_pairs if c in tested else []) for c in comparisons]
    bands = []
    for columns in _in_bands(groups, _ACROSS):
        gainers = [focus or next(iter(column.estimates), None) for column in columns]
        gains = [column.gain(model) for column, model in zip(columns, gainers, strict=True)]
        rows = [[Cell(model), *(column.cell(model) for column in columns)] for model in models]
        footer = [Cell("Relative gain"), *(Cell(percentage(gain, signed=True)) for gain in gains)]
        records = [
            column.record(model) | {"gain": gain if model == gainer else nan}
            for column, gainer, gain in zip(columns, gainers, gains, strict=True)
            for model in models
        ]
        bands.append((_band(columns, rows, [footer] * (len(models) > 1)), records))
    caption = f"Test results: {_notes([column for group in groups for column in group])}"
    if len(models) > 1:
        whose = f"{focus} over the best other model" if focus else "the best over the second"
        caption += f" The gain is that of {whose}."
        selected = _by_dataset(tested, [comparison.select.title for comparison in tested])
        against = focus or f"the best in {selected}, the only metric tested"
        caption += _marks({c: c.pairs for c in tested}, against, "comparison" if focus else "pair")
    yield from _pages(name, caption, bands)


def ablation_tables(
    comparisons: Sequence[Comparison], options: ReportOptions
) -> Iterator[PaperTable]:
    if not options.ablation:
        return
    models, complete = options.ablation, options.ablation[0]
    families = {}
    for comparison in comparisons:
        variants = [c for c in comparison.contenders if c.model in models[1:]]
        if variants and (base := comparison.named(complete)):
            # The focus model's tests are made already, and one pair has one verdict.
            same = base is comparison.focus
            families[comparison] = comparison.pairs if same else comparison.against(base, variants)
    if not families:
        return
    groups = [_scores(comparison, models, pairs) for comparison, pairs in families.items()]
    bands = []
    for columns in _in_bands(groups, _ACROSS_WITH_CHANGES):
        rows, records = [[Cell(model)] for model in models], []
        for column in columns:
            for row, model in zip(rows, models, strict=True):
                change = nan if model == complete else column.change(model, complete)
                row += [column.cell(model), Cell("" if isnan(change) else percentage(change, True))]
                records.append(column.record(model) | {"change": change})
        bands.append((_with_changes(_band(columns, rows, [])), records))
    caption = (
        f"Ablation of {complete}: {_notes([column for group in groups for column in group])} "
        f"Beside each variant is its relative change from {complete}."
    )
    yield from _pages("ablation", caption + _marks(families, complete, "comparison"), bands)


def _with_changes(band: Band) -> Band:
    """Each metric's column is followed by one of changes."""
    header = [band.header[0], *(text for title in band.header[1:] for text in (title, "Change"))]
    return replace(band, header=header, spans=[(title, 2 * width) for title, width in band.spans])
