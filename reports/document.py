"""What a report is made of. Every string in these blocks is plain text, never markup."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from matplotlib.figure import Figure

MARK = "†"
OPPOSITE_MARK = "‡"  # significant, but the other way round
LONGEST_NAME = 34  # characters; in a paper's table, longer names may wrap


@dataclass(frozen=True)
class Text:
    """A `lead` opens the text in bold."""

    text: str
    lead: str = ""
    kind: Literal["paragraph", "item", "notice", "code", "section", "subsection"] = "paragraph"


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # in small type after it, such as a margin of error
    bold: bool = False
    underlined: bool = False
    mark: str = ""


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
class Band:
    """Rows of a name and numbers. Each of `spans` is a title over so many columns of numbers."""

    header: list[str]
    rows: list[list[Cell]]
    spans: list[tuple[str, int]] = field(default_factory=list)
    footer: list[list[Cell]] = field(default_factory=list)


@dataclass(frozen=True)
class PaperTable:
    """A table for a page of two columns. What does not fit across goes into further bands."""

    name: str
    caption: str
    bands: list[Band]
    data: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Chart:
    """A figure, and the numbers that it was drawn from. The caption is no part of the image."""

    name: str
    caption: str
    figure: Figure
    data: pd.DataFrame = field(repr=False)


Block = Text | Table | PaperTable | Chart
