"""The tables of one data set's results: their cells for reading, and their numbers in full."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from harness.reports.comparison import Comparison, Contender, Pair
from harness.reports.document import MARK, OPPOSITE_MARK, Cell, Table
from harness.reports.parts import even_parts
from harness.reports.results import Results
from harness.reports.statistics import Estimate
from harness.reports.wording import (
    ABSENT,
    counted,
    metric_title,
    number,
    p_value,
    params_title,
    provenance,
    setting_title,
    shortened,
)

_METRICS_ACROSS = 4


def bounds(estimate: Estimate) -> dict[str, float]:
    return {"mean": estimate.mean, "low": estimate.low, "high": estimate.high}


def estimate_cell(estimate: Estimate, bold: bool = False, mark: str = "") -> Cell:
    margin = f"± {number(estimate.high - estimate.mean)}" * estimate.has_interval
    return Cell(number(estimate.mean), margin, bold, mark=mark)


def mark_of(pair: Pair | None) -> str:
    if not (pair and pair.significant):
        return ""
    return MARK if pair.lead.mean > 0 else OPPOSITE_MARK


def marks_meaning(pairs: Iterable[Pair], model: str, family: str) -> str:
    """`family` names the tests that Holm's adjustment is over."""
    opposite = f", {OPPOSITE_MARK}: better" * (OPPOSITE_MARK in map(mark_of, pairs))
    return (
        f"{MARK}: significantly worse than {model}{opposite} (paired two-sided test, p < 0.05 "
        f"after Holm's adjustment for {family})."
    )


def family_title(comparison: Comparison) -> str:
    count = len(comparison.pairs)
    return counted(count, "comparison" if comparison.focus else "pair")


def _metric_tables(
    comparison: Comparison,
    name: str,
    caption: str,
    rows: Sequence[tuple[Contender, str]],
    pairs: Sequence[Pair] = (),
) -> Iterator[Table]:
    """A row for each contender and its description. `pairs` give the marks."""
    metrics, tests = comparison.metrics, {(pair.other, pair.metric): pair for pair in pairs}
    flag = "differs_from_focus" if comparison.focus else "behind_leader"
    kinds = [list(kind) for _, kind in groupby(metrics, lambda metric: metric.full)]
    parts = [part for kind in kinds for part in even_parts(kind, _METRICS_ACROSS)]
    for shown in parts if len(metrics) > _METRICS_ACROSS else [metrics]:
        records = []
        cells = [[Cell(contender.model), Cell(setting or ABSENT)] for contender, setting in rows]
        for metric in shown:
            top = comparison.mean(comparison.ranked(dict(rows), metric)[0], metric)
            for row, (contender, setting) in zip(cells, rows, strict=True):
                estimate = comparison.estimate(contender, metric)
                best, mark = estimate.mean == top, mark_of(tests.get((contender, metric)))
                row.append(estimate_cell(estimate, best, mark))
                record = {"model": contender.model, "setting": setting, "metric": metric.name}
                flags = {"best": best} | ({flag: bool(mark)} if pairs else {})
                records.append(record | bounds(estimate) | flags)
        notes = [caption, provenance(comparison, "±", shown), "The best is in bold."]
        if tested := [pair for pair in pairs if pair.metric in shown and pair.lead.has_interval]:
            model = tested[0].model.model
            model += f" on {metric_title(comparison.select)}" * (not comparison.focus)
            notes.append(marks_meaning(tested, model, family_title(comparison)))
        header = ["Model", "Setting", *map(metric_title, shown)]
        yield Table(name, " ".join(notes), header, cells, 2, pd.DataFrame(records))


def leaderboard_tables(comparison: Comparison) -> Iterator[Table]:
    rows = [(contender, contender.tuning) for contender in comparison.leaderboard]
    meanings = {
        "tuned": "Tuned: a search, the grid or the model chose parameters on validation data.",
        "fixed": "Fixed: the sweep sets other values than the model's defaults.",
        "outside": "Outside: another tool made the lists, and any tuning was done there.",
    }
    used = [text for tuning, text in meanings.items() if tuning in dict(rows).values()]
    caption = " ".join(["Leaderboard.", *used])
    return _metric_tables(comparison, "leaderboard", caption, rows, comparison.marked_pairs)


def settings_tables(comparison: Comparison) -> Iterator[Table]:
    if comparison.swept:
        rows = [(comparison.choose([s]), params_title(s.point)) for s in comparison.settings]
        caption = "Every setting. These are test scores: choosing among them would flatter a model."
        yield from _metric_tables(comparison, "settings", caption, rows)


def _picks(contender: Contender, swept: Iterable[str]) -> str:
    """What a search chose has a table of its own."""
    picks: Counter[str] = Counter()
    for setting, fit in zip(contender.settings, contender.fits, strict=True):
        on_grid = swept if contender.tuning == "tuned" else ()
        point = {name: setting.point[name] for name in on_grid if name in setting.point}
        picks[params_title(point | fit.own_choice)] += 1
    return "; ".join(f"{pick} ({n}×)" for pick, n in picks.most_common() if pick)


def choices_tables(comparison: Comparison) -> Iterator[Table]:
    """What validation data chose: the grid's setting, a model's own parameters, and the epoch."""
    records: list[dict[str, Any]] = []
    for contender in comparison.contenders:
        epochs = [e for fit in contender.fits if (e := fit.values.get("best_epoch")) is not None]
        if (chosen := _picks(contender, comparison.swept)) or epochs:
            median = float(np.median(epochs)) if epochs else np.nan
            row = {"model": contender.model, "chosen": chosen, "median_best_epoch": median}
            records.append(row | {"still_improving": contender.still_improving})
    if not records:
        return
    data = pd.DataFrame(records)
    words, numbers = {"Model": list(data["model"])}, {}
    caption = f"What validation data chose on {comparison.dataset.name}."
    if data["chosen"].any():
        words["Chosen"] = [text or ABSENT for text in data["chosen"]]
        caption += " Brackets count the repeats."
    if data["median_best_epoch"].notna().any():
        medians = [f"{epoch:g}" if epoch >= 0 else ABSENT for epoch in data["median_best_epoch"]]
        counts = [*map(str, data["still_improving"])]
        numbers = {"Median best epoch": medians, "Still improving": counts}
        caption += (
            " A full-batch model counts steps for epochs. Still improving: the fits whose best "
            "epoch was the last one allowed."
        )
    cells = [[*map(Cell, row)] for row in zip(*(words | numbers).values(), strict=True)]
    yield Table("choices", caption, [*words, *numbers], cells, len(words), data)


def pair_records(pairs: Iterable[Pair]) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": pair.model.model, "against": pair.other.model, "metric": pair.metric.name}
        | asdict(pair.lead)
        | {"holm_p": pair.holm_p, "significant": pair.significant}
        for pair in pairs
    )


def pairs_tables(comparison: Comparison) -> Iterator[Table]:
    pairs, focus = comparison.pairs, comparison.focus
    if not any(pair.lead.has_interval for pair in pairs):
        return
    cells = [
        [
            Cell(metric_title(pair.metric) if focus else pair.model.model),
            Cell(pair.other.model),
            estimate_cell(pair.lead),
            Cell(p_value(pair.lead.p)),
            Cell(p_value(pair.holm_p), mark=MARK * pair.significant),
        ]
        for pair in pairs
    ]
    caption = f"Every pair of models, on {metric_title(comparison.select)}."
    if focus:
        caption = f"{focus.model} against each other model. A positive lead is in its favour."
    caption += (
        f" {provenance(comparison, '±', [pair.metric for pair in pairs])} The intervals are not "
        f"adjusted. {MARK}: p < 0.05 after Holm's adjustment for {family_title(comparison)}."
    )
    header = ["Metric" if focus else "Model", "Against", "Lead", "p", "Holm's p"]
    yield Table("pairs", caption, header, cells, 2, pair_records(pairs))


def gaps_tables(results: Results) -> Iterator[Table]:
    counts = Counter((setting_title(gap.setting), gap.status, gap.error) for gap in results.gaps)
    if counts:
        rows = [(*key, count) for key, count in counts.items()]
        cells = [
            [Cell(title), Cell(status), Cell(shortened(error, 300) or ABSENT), Cell(str(count))]
            for title, status, error, count in rows
        ]
        data = pd.DataFrame(rows, columns=["model", "status", "error", "fits"])
        caption = f"Fits without a result on {results.dataset.name}."
        yield Table("unfinished", caption, ["Model", "Status", "Cause", "Fits"], cells, 3, data)
