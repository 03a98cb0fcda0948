"""The tables that a paper prints over all its data sets: the main table and the ablation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import isnan, nan
from typing import Any

import pandas as pd

from harness.config.report import ReportOptions
from harness.metrics import Column
from harness.reports.comparison import Comparison, Pair
from harness.reports.document import LONGEST_NAME, Band, Cell, PaperTable
from harness.reports.parts import even_parts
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

# In characters: a line of a two-column page with its type shrunk a little, and a column's least.
_LINE, _NUMBER, _GAP = 143, 7, 2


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


def _in_bands(
    groups: Sequence[list[_Scores]], models: Sequence[str], beside: int = 0
) -> list[list[_Scores]]:
    """Bands of about equal width. A data set stays in one, if it fits.

    Each column of scores has `beside` characters more.
    """
    words = [column.metric.title.split()[-1] for group in groups for column in group]
    each = _GAP + beside + sum(max(len(word), _NUMBER) for word in words) / len(words)
    across = max(int((_LINE - min(max(map(len, models)), LONGEST_NAME)) / each), 1)
    parts = [part for group in groups for part in even_parts(group, across)]
    bands = even_parts(parts, across // max(map(len, parts)))
    return [[column for part in band for column in part] for band in bands]


def _band(columns: Sequence[_Scores], rows: list[list[Cell]], footer: list[list[Cell]]) -> Band:
    spans = []
    for comparison, group in groupby(columns, lambda column: column.comparison):
        sampled = f" ({comparison.negatives})" * is_sampled(comparison.select)
        spans.append((dataset_title(comparison.dataset) + sampled, len(list(group))))
    titles = [c.metric.title + "↓" * (c.metric.sign < 0) for c in columns]
    return Band(["Model", *titles], rows, spans, footer)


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


def _notes(comparisons: Sequence[Comparison]) -> str:
    kinds, repeats = ([*map(phrase, comparisons)] for phrase in (_protocol, repeats_phrase))
    lower = " ↓: lower is better." * any(m.sign < 0 for c in comparisons for m in c.main_metrics)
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
        yield _main_table("main", comparisons, models, focus)
    kept = [model for model in models if model == focus or model not in options.ablation[1:]]
    if 1 < len(kept) < len(models):
        yield _main_table("main-without-variants", comparisons, kept, focus)


def _main_table(
    name: str, comparisons: Sequence[Comparison], models: Sequence[str], focus: str | None
) -> PaperTable:
    tested = [comparison for comparison in comparisons if comparison.focus or not focus]
    groups = [_scores(c, models, c.marked_pairs if c in tested else []) for c in comparisons]
    bands, records = [], []
    for columns in _in_bands(groups, models):
        footer = [Cell("Relative gain")]
        for column in columns:
            gain = column.gain(gainer := focus or next(iter(column.estimates), None))
            footer.append(Cell(percentage(gain, signed=True)))
            records += [column.record(m) | {"gain": gain if m == gainer else nan} for m in models]
        rows = [[Cell(model), *(column.cell(model) for column in columns)] for model in models]
        bands.append(_band(columns, rows, [footer] * (len(models) > 1)))
    caption = f"Test results: {_notes(comparisons)}"
    caption += " The ablation's variants are left out." * (name != "main")
    if len(models) > 1:
        whose = f"{focus} over the best other model" if focus else "the best over the second"
        caption += f" The gain is that of {whose}."
        selected = _by_dataset(tested, [comparison.select.title for comparison in tested])
        against = focus or f"the best in {selected}, the only metric tested"
        caption += _marks({c: c.pairs for c in tested}, against, "comparison" if focus else "pair")
    return PaperTable(name, caption, bands, pd.DataFrame(records))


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
    bands, records = [], []
    for columns in _in_bands(groups, models, beside=_NUMBER + _GAP):
        rows = [[Cell(model)] for model in models]
        for column in columns:
            for row, model in zip(rows, models, strict=True):
                change = nan if model == complete else column.change(model, complete)
                row += [column.cell(model), Cell("" if isnan(change) else percentage(change, True))]
                records.append(column.record(model) | {"change": change})
        bands.append(_with_changes(_band(columns, rows, [])))
    caption = (
        f"Ablation of {complete}: {_notes(list(families))} "
        f"Beside each variant is its relative change from {complete}."
    )
    caption += _marks(families, complete, "comparison")
    yield PaperTable("ablation", caption, bands, pd.DataFrame(records))


def _with_changes(band: Band) -> Band:
    """Each metric's column is followed by one of changes."""
    header = [band.header[0], *(text for title in band.header[1:] for text in (title, "Change"))]
    return replace(band, header=header, spans=[(title, 2 * width) for title, width in band.spans])
