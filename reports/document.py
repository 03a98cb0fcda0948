"""What a report is made of. Every string in these blocks is plain text, never markup."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A `lead` opens the text in bold."""

    text: str
    lead: str = ""
    kind: Literal["paragraph", "item", "notice", "code", "section", "subsection"] = "paragraph"


@dataclass(frozen=True)
class Cell:
    text: str
    margin: str = ""  # half of an interval's width
    best: bool = False
    marked: bool = False  # significant


@dataclass(frozen=True)
class Table:
    """The first `text_columns` hold words and the rest numbers. `data` is the unrounded form."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    text_columns: int
    data: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Chart:
    """A figure, and the numbers that it was drawn from."""

    name: str
    caption: str
    figure: Figure
    data: pd.DataFrame = field(repr=False)


Block = Text | Table | Chart

MARK = "†"
