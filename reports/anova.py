"""The table of IFDNAMF's paper: a two-way ANOVA of models and repeats, where a sweep asks."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from harness.reports.comparison import Comparison, Contender
from harness.reports.document import MARK, Cell, Table, Text
from harness.reports.statistics import anova
from harness.reports.wording import metric_title, p_value, sampling

_PAPERS_PAIR = ("ifdnamf", "gmf")


def _groups(comparison: Comparison) -> dict[str, list[Contender]]:
    board = [
        c for c in comparison.scored if all(comparison.score(c, m) for m in comparison.panels[0])
    ]
    by_name = {c.settings[0].record.model_name: c for c in reversed(comparison.contenders)}
    papers = [c for c in board if c in map(by_name.get, _PAPERS_PAIR)]
    groups = {f"All {len(board)} models": board} if len(board) > 2 else {}
    pairs = [pair for pair in (board[:2], papers) if len(pair) == 2]
    return groups | {f"{a.model} and {b.model}": [a, b] for a, b in pairs}


def anova_tables(comparison: Comparison) -> Iterator[Table | Text]:
    if not comparison.options.anova or len(comparison.repeats) < 2:
        return
    records, cells, flat = [], [], []
    for title, group in _groups(comparison).items():
        shown = title
        for metric in comparison.panels[0]:
            scores = [score.values for c in group if (score := comparison.score(c, metric))]
            if not (effects := anova(np.column_stack(scores))):
                flat.append(f"{metric_title(metric)} of {title}")
            for effect in effects:
                records.append({"models": title, "metric": metric.name} | asdict(effect))
                freedom = f"{effect.freedom}, {effect.error_freedom}"
                texts = [shown, metric_title(metric), effect.factor, freedom, f"{effect.f:,.3f}"]
                p = Cell(p_value(effect.p), mark=MARK * (effect.f > effect.critical))
                cells.append([*map(Cell, texts), Cell(f"{effect.critical:.6f}"), p])
                shown = ""
    if records:
        caption = (
            f"Two-way ANOVA without replication on {comparison.dataset.name}, over "
            f"{len(comparison.repeats)} repeats.{sampling(comparison, comparison.panels[0])} "
            f"{MARK}: p < 0.05. It treats repeats as independent, though they share their data, so "
            "it overstates significance."
        )
        header = ["Models", "Metric", "Factor", "df", "F", "Critical F", "p"]
        yield Table("anova", caption, header, cells, 3, pd.DataFrame(records))
    if flat:
        yield Text(f"With no residual variance, no ANOVA can be computed for: {'; '.join(flat)}.")
