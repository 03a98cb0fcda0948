"""How figures look. A model keeps its colour and marker in every figure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

# Okabe and Ito's palette for the colour-blind, without its yellow. Markers tell models apart in
# grey, and there are more markers than colours, so that no two of 91 models look alike.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#000000", "#56B4E9"]
_MARKERS = "os^DvPX<>*hdp"

GREY = "#555555"

SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "figure.constrained_layout.wspace": 0.05,
    "text.parse_math": False,  # a label's $ is a dollar sign
    "pdf.fonttype": 42,
    "figure.dpi": 200,
    "text.hinting": "no_hinting",  # so that text is as wide in the PNG and the PDF as was measured
}


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker}


Looks = Mapping[str, Look]


def assign_looks(models: Iterable[str]) -> Looks:
    return {
        model: Look(_COLOURS[n % len(_COLOURS)], _MARKERS[n % len(_MARKERS)])
        for n, model in enumerate(dict.fromkeys(models))
    }
