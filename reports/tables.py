"""The tables of results: their cells for reading, and their numbers in full."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from harness.reports.comparison import Comparison, Contender
from harness.reports.document import MARK, Cell, Table, Text
from harness.reports.evidence import Evidence
from harness.reports.statistics import Estimate, anova
from harness.reports.wording import (
    ABSENT,
    interval_meaning,
    metric_title,
    number,
    p_value,
    params_title,
    scope,
    setting_title,
    shortened,
)

_PAPERS_PAIR = ("ifdnamf", "gmf")  # the models of the ANOVA in IFDNAMF's paper


def bounds(estimate: Estimate) -> dict[str, float]:
    return {"mean": estimate.mean, "low": estimate.low, "high": estimate.high}


def estimate_cell(estimate: Estimate, best: bool = False, marked: bool = False) -> Cell:
    margin = number(estimate.high - estimate.mean) if estimate.has_interval else ""
    return Cell(number(estimate.mean), margin, best, marked)


def _metric_table(
    comparison: Comparison,
    name: str,
    caption: str,
    rows: Sequence[tuple[Contender, str]],
    marked: Sequence[Contender] = (),
) -> Iterator[Table]:
    """A row for each contender and its description, and up to four metrics in a table."""
    metrics = [metric for pair in comparison.metric_pairs for metric in pair]
    for start in range(0, len(metrics), 4):
        shown, records = metrics[start : start + 4], []
        cells = [[Cell(contender.model), Cell(setting or ABSENT)] for contender, setting in rows]
        for metric in shown:
            first = comparison.ranked([contender for contender, _ in rows], metric)[0]
            top = comparison.estimate(first, metric).mean
            for row, (contender, setting) in zip(cells, rows, strict=True):
                estimate = comparison.estimate(contender, metric)
                best = estimate.mean == top
                behind = contender in marked and metric == comparison.select
                row.append(estimate_cell(estimate, best, behind))
                record = {"model": contender.model, "setting": setting, "metric": metric}
                flags = {"best": best} | ({"behind_leader": behind} if marked else {})
                records.append(record | bounds(estimate) | flags)
        notes = f"{scope(comparison)} {interval_meaning(comparison, '±')} The best is in bold."
        if marked and comparison.select in shown:
            notes += (
                f" {MARK}: behind the leader on {metric_title(comparison.select)}, at p < 0.05 "
                "after Holm's adjustment."
            )
        header = ["Model", "Setting", *map(metric_title, shown)]
        yield Table(name, f"{caption} {notes}", header, cells, 2, pd.DataFrame(records))


def leaderboard_tables(comparison: Comparison) -> Iterator[Table]:
    rows = [(contender, contender.tuning) for contender in comparison.leaderboard]
    tuned = "the grid's best setting on each repeat's validation data"
    if any(setting.record.space for setting in comparison.settings):
        tuned = "the best setting that was found on validation data"
    meanings = {
        "tuned": f"Tuned: {tuned}.",
        "fixed": "Fixed: the sweep sets other values than the model's defaults.",
    }
    used = [text for tuning, text in meanings.items() if tuning in dict(rows).values()]
    behind = [pair.behind for pair in comparison.leader_pairs if pair.significant]
    return _metric_table(comparison, "leaderboard", " ".join(["Leaderboard.", *used]), rows, behind)


def settings_tables(comparison: Comparison) -> Iterator[Table]:
    if comparison.swept:
        rows = [(comparison.choose([s]), params_title(s.point)) for s in comparison.settings]
        caption = "Every setting. These are test scores: choosing among them would flatter a model."
        yield from _metric_table(comparison, "settings", caption, rows)


def choices_tables(comparison: Comparison) -> Iterator[Table]:
    """What validation data chose: the grid's setting, and a model's own choice or epoch."""
    records: list[dict[str, Any]] = []
    for contender in comparison.contenders:
        epochs = [e for fit in contender.fits if (e := fit.values.get("best_epoch")) is not None]
        picks: Counter[str] = Counter()
        for setting, fit in zip(contender.settings, contender.fits, strict=True):
            own = {} if epochs else json.loads(fit.values.get("chosen") or "{}")
            picks[params_title((setting.point if contender.tuning == "tuned" else {}) | own)] += 1
        chosen = "; ".join(f"{pick} ({n}×)" for pick, n in picks.most_common() if pick)
        if chosen or epochs:
            median = float(np.median(epochs)) if epochs else np.nan
            capped = sum(bool(fit.values.get("hit_epoch_cap")) for fit in contender.fits)
            row = {"chosen": chosen, "median_best_epoch": median, "at_limit": capped}
            records.append({"model": contender.model} | row)
    if not records:
        return
    data = pd.DataFrame(records)
    medians = [f"{epoch:g}" if epoch >= 0 else ABSENT for epoch in data["median_best_epoch"]]
    words = {"Model": list(data["model"])}
    caption = f"What validation data chose on {comparison.dataset.name}."
    if data["chosen"].any():
        words["Chosen"] = [text or ABSENT for text in data["chosen"]]
        caption += " Brackets count the repeats."
    columns = words | {"Median best epoch": medians, "At limit": [*map(str, data["at_limit"])]}
    caption += (
        " A full-batch model counts steps for epochs. At limit: the chosen fits that were still "
        "improving when they ran out."
    )
    cells = [[*map(Cell, row)] for row in zip(*columns.values(), strict=True)]
    yield Table("choices", caption, list(columns), cells, len(words), data)


def pair_records(comparison: Comparison) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": pair.ahead.model, "against": pair.behind.model, "metric": comparison.select}
        | asdict(pair.lead)
        | {"holm_p": pair.holm_p, "significant": pair.significant}
        for pair in comparison.pairs
    )


def pairs_tables(comparison: Comparison) -> Iterator[Table]:
    if not any(pair.lead.has_interval for pair in comparison.pairs):
        return
    cells = [
        [
            Cell(pair.ahead.model),
            Cell(pair.behind.model),
            estimate_cell(pair.lead),
            Cell(p_value(pair.lead.p)),
            Cell(p_value(pair.holm_p), marked=pair.significant),
        ]
        for pair in comparison.pairs
    ]
    caption = (
        f"Every pair of models, on {metric_title(comparison.select)}. {scope(comparison)} "
        f"{interval_meaning(comparison, '±')} They are not adjusted. {MARK}: p < 0.05 after "
        "Holm's adjustment."
    )
    header = ["Model", "Against", "Lead", "p", "Holm's p"]
    yield Table("pairs", caption, header, cells, 2, pair_records(comparison))


def _anova_groups(comparison: Comparison) -> dict[str, list[Contender]]:
    board = comparison.leaderboard
    by_name = {c.settings[0].record.model_name: c for c in reversed(comparison.contenders)}
    papers = [c for c in board if c in map(by_name.get, _PAPERS_PAIR)]
    groups = {f"All {len(board)} models": board} if len(board) > 2 else {}
    pairs = [pair for pair in (board[:2], papers) if len(pair) == 2]
    return groups | {f"{a.model} and {b.model}": [a, b] for a, b in pairs}


def anova_tables(comparison: Comparison) -> Iterator[Table | Text]:
    if len(comparison.repeats) < 2:
        return
    records, cells, flat = [], [], []
    for title, group in _anova_groups(comparison).items():
        shown = title
        for metric in comparison.metric_pairs[0]:
            effects = anova(np.column_stack([comparison.score(c, metric).values for c in group]))
            if not effects:
                flat.append(f"{metric_title(metric)} of {title}")
            for effect in effects:
                records.append({"models": title, "metric": metric} | asdict(effect))
                freedom = f"{effect.freedom}, {effect.error_freedom}"
                texts = [shown, metric_title(metric), effect.factor, freedom, f"{effect.f:,.3f}"]
                p = Cell(p_value(effect.p), marked=effect.f > effect.critical)
                cells.append([*map(Cell, texts), Cell(f"{effect.critical:.6f}"), p])
                shown = ""
    if records:
        caption = (
            f"Two-way ANOVA without replication on {comparison.dataset.name}, over "
            f"{len(comparison.repeats)} repeats. {MARK}: p < 0.05. It treats repeats as "
            "independent, though they share their data, so it overstates significance."
        )
        header = ["Models", "Metric", "Factor", "df", "F", "Critical F", "p"]
        yield Table("anova", caption, header, cells, 3, pd.DataFrame(records))
    if flat:
        yield Text(f"With no residual variance, no ANOVA can be computed for: {'; '.join(flat)}.")


def gaps_tables(evidence: Evidence) -> Iterator[Table]:
    counts = Counter((setting_title(gap.setting), gap.status, gap.error) for gap in evidence.gaps)
    if counts:
        rows = [(*key, count) for key, count in counts.items()]
        cells = [
            [Cell(title), Cell(status), Cell(shortened(error, 300) or ABSENT), Cell(str(count))]
            for title, status, error, count in rows
        ]
        data = pd.DataFrame(rows, columns=["model", "status", "error", "fits"])
        caption = f"Fits without a result on {evidence.dataset.name}."
        yield Table("unfinished", caption, ["Model", "Status", "Cause", "Fits"], cells, 3, data)
