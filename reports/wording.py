"""How names and numbers are written, the same in sentences, tables and figures."""

import json
from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from typing import Any

from harness.config.space import Dimension, Range
from harness.metrics import Column
from harness.reports.comparison import Comparison
from harness.reports.results import Setting
from harness.reports.statistics import Bootstrap, Estimate
from harness.store.manifest import DatasetRecord

ABSENT = "–"


def one_line(text: str) -> str:
    """Line breaks and other control characters become spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def is_sampled(metric: Column) -> bool:
    return metric.metric.task == "ranking" and not metric.full


def metric_title(metric: Column) -> str:
    """For a heading. The caption then gives the number of negatives."""
    kind = "Sampled " if is_sampled(metric) else "Full " * (metric.full and metric.per_user)
    return kind + metric.title


def metric_phrase(metric: Column, negatives: str) -> str:
    """For a sentence."""
    if is_sampled(metric):
        return f"sampled {metric.title} ({negatives})"
    return "full-catalogue " * (metric.full and metric.per_user) + metric.title


def axis_title(metric: Column, negatives: str, opening: str = "") -> str:
    """It says all, since a figure is pasted without its caption."""
    if is_sampled(metric):
        return f"{opening}{metric.title}\n(sampled, {negatives})"
    return opening + metric.title + "\n(full catalogue)" * (metric.full and metric.per_user)


def value_title(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, list):
        return f"[{', '.join(map(value_title, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def dimension_title(dimension: Dimension) -> str:
    return str(dimension) if isinstance(dimension, Range) else value_title(dimension)


def params_title(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value_title(value)}" for name, value in params.items())


def setting_title(setting: Setting) -> str:
    model = setting.record.model
    return f"{model} ({params_title(setting.point)})" if setting.point else model


def dataset_title(data: DatasetRecord) -> str:
    return f"{data.name} (generated data)" if data.synthetic else data.name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str], most: int | None = None) -> str:
    """`a, b and c`. Names beyond `most` are only counted."""
    words = list(names)
    if most and len(words) > most + 1:
        words[most:] = [f"{len(words) - most} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def number(value: float, decimals: int = 4) -> str:
    return ABSENT if isnan(value) else f"{value:z.{decimals}f}".replace("-", "−")


def percentage(share: float, signed: bool = False) -> str:
    return ABSENT if isnan(share) else f"{share:{'+' * signed}z.1%}".replace("-", "−")


def with_interval(estimate: Estimate) -> str:
    bounds = f" (95% interval {number(estimate.low)} to {number(estimate.high)})"
    return number(estimate.mean) + bounds * estimate.has_interval


def p_value(p: float) -> str:
    return ABSENT if isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_statement(p: float) -> str:
    return "no test" if isnan(p) else f"p = {p_value(p)}".replace("= <", "<")


def repeats_phrase(comparison: Comparison) -> str:
    return f"mean of {n} repeats" if (n := len(comparison.repeats)) > 1 else "one repeat"


def sampling(comparison: Comparison, metrics: Iterable[Column]) -> str:
    return f" Sampled metrics rank among {comparison.negatives}." * any(map(is_sampled, metrics))


def scope(comparison: Comparison, metrics: Iterable[Column] = ()) -> str:
    """The data set and the repeats behind a figure or table, and what its `metrics` sample."""
    text = f"On {dataset_title(comparison.dataset)}, {repeats_phrase(comparison)}."
    return text + sampling(comparison, metrics)


def interval_meaning(comparison: Comparison, marks: str, metrics: Iterable[Column] = ()) -> str:
    several = len(comparison.repeats) > 1
    if isinstance(comparison.method, Bootstrap):
        whole = dict.fromkeys(metric.metric.title for metric in metrics if not metric.per_user)
        grouped = f", with a jackknife over groups of users for {listed(whole)}" * bool(whole)
        return f"{marks}: 95% bootstrap intervals over users{' and repeats' * several}{grouped}."
    if several:
        return f"{marks}: 95% Nadeau–Bengio corrected t intervals."
    return "One random split gives no intervals."


def provenance(comparison: Comparison, marks: str, metrics: Sequence[Column]) -> str:
    """The end of a caption: where the estimates come from, and what their `marks` show."""
    return f"{scope(comparison, metrics)} {interval_meaning(comparison, marks, metrics)}"


def range_meaning(comparison: Comparison, marks: str) -> str:
    several = len(comparison.repeats) > 1
    return f"{marks}: lowest to highest repeat." if several else "There is no spread to show."
