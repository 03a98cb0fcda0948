"""How names and numbers are written, the same in sentences, tables and figures."""

import json
from collections.abc import Iterable, Mapping
from math import isnan
from typing import Any

from harness.config.space import Dimension, Range
from harness.reports.comparison import Comparison
from harness.reports.evidence import Setting
from harness.reports.statistics import Bootstrap, Estimate
from harness.store.manifest import DatasetRecord

ABSENT = "–"


def one_line(text: str) -> str:
    """Line breaks and other control characters become spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def metric_title(metric: str) -> str:
    name = metric.removeprefix("full_").upper()
    return f"Full {name}" if metric.startswith("full_") else name


def value_title(value: Any) -> str:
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


def number(value: float) -> str:
    return ABSENT if isnan(value) else f"{value:z.4f}".replace("-", "−")


def with_interval(estimate: Estimate) -> str:
    bounds = f" (95% interval {number(estimate.low)} to {number(estimate.high)})"
    return number(estimate.mean) + bounds * estimate.has_interval


def p_value(p: float) -> str:
    return ABSENT if isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_statement(p: float) -> str:
    return "no test" if isnan(p) else f"p = {p_value(p)}".replace("= <", "<")


def scope(comparison: Comparison) -> str:
    """The data set and the repeats behind a figure or table."""
    name, repeats = dataset_title(comparison.dataset), len(comparison.repeats)
    return f"On {name}, " + (f"mean of {repeats} repeats." if repeats > 1 else "one repeat.")


def interval_meaning(comparison: Comparison, marks: str) -> str:
    several = len(comparison.repeats) > 1
    if isinstance(comparison.method, Bootstrap):
        return f"{marks}: 95% bootstrap intervals over users{' and repeats' * several}."
    if several:
        return f"{marks}: 95% Nadeau–Bengio corrected t intervals."
    return "One random split gives no intervals."


def range_meaning(comparison: Comparison, marks: str) -> str:
    several = len(comparison.repeats) > 1
    return f"{marks}: lowest to highest repeat." if several else "There is no spread to show."
