"""How models and metrics look. A model keeps its colour and marker in every figure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

# Okabe and Ito's palette for the colour-blind, without its yellow. Markers tell models apart in
# grey, and there are more markers than colours, so that no two of 77 models look alike.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#000000", "#56B4E9"]
_MARKERS = "os^DvPX<>*h"

SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "text.parse_math": False,  # a label's $ is a dollar sign
    "text.usetex": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str


def assign_looks(models: Iterable[str]) -> dict[str, Look]:
    return {
        model: Look(_COLOURS[n % len(_COLOURS)], _MARKERS[n % len(_MARKERS)])
        for n, model in enumerate(dict.fromkeys(models))
    }


def metric_title(metric: str) -> str:
    name = metric.removeprefix("full_").upper()
    return f"Full {name}" if metric.startswith("full_") else name


def setting_title(model: str, point: Mapping[str, Any]) -> str:
    return ", ".join([model, *(f"{name} {value}" for name, value in point.items())])
