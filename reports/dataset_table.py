"""The table of the data sets' statistics."""

from collections.abc import Callable, Sequence
from math import isnan, nan

import pandas as pd

from harness.reports.document import Band, Cell, PaperTable
from harness.reports.results import Results
from harness.reports.wording import ABSENT, dataset_title, percentage


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _density(share: float) -> str:
    return f"{100 * share:#.3g}%" if share >= 1e-6 else f"{share:.6%}"


_COLUMNS: dict[str, tuple[Callable[[float], str], str]] = {
    "users": (_count, ""),
    "items": (_count, ""),
    "interactions": (_count, ""),
    "density": (_density, ""),
    "tied_times": (
        percentage,
        "Tied times: the rows that share a time with another of the user's.",
    ),
    "repeated_pairs": (_count, "Repeated pairs: the rows dropped for repeating a user and item."),
    "test_users": (_count, "Counts of the test are means over the repeats."),
    "cold_users": (_count, "Cold users and items are tested, and have no row outside the test."),
    "cold_items": (_count, ""),
}


def _statistics(results: Results) -> dict[str, float]:
    data = results.dataset
    return {
        "users": data.users,
        "items": data.items,
        "interactions": data.interactions,
        "density": data.interactions / (data.users * data.items),
        "tied_times": nan if data.tied_share is None else data.tied_share,
        "repeated_pairs": nan if data.repeats is None else data.repeats,
    } | {name: results.split_mean(name) for name in ("test_users", "cold_users", "cold_items")}


def dataset_table(found: Sequence[Results]) -> PaperTable:
    """A column that no data set has a figure for is left out."""
    data = pd.DataFrame({"dataset": r.dataset.name} | _statistics(r) for r in found)
    shown = {name: column for name, column in _COLUMNS.items() if data[name].notna().any()}
    rows = [
        [
            Cell(dataset_title(results.dataset)),
            *(Cell(ABSENT if isnan(row[n]) else write(row[n])) for n, (write, _) in shown.items()),
        ]
        for results, row in zip(found, data.to_dict("records"), strict=True)
    ]
    header = ["Data set", *(name.replace("_", " ").capitalize() for name in shown)]
    notes = ["The data sets, after any filtering.", *(note for _, note in shown.values())]
    return PaperTable("datasets", " ".join(filter(None, notes)), [Band(header, rows)], data)
