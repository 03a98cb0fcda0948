"""Prints figures as Markdown."""

import textwrap
from collections.abc import Iterable, Mapping


def print_section(title: str, method: str) -> None:
    print(f"\n## {title}")
    print_text(method)


def print_text(text: str) -> None:
    print("\n" + textwrap.fill(text, 100, break_on_hyphens=False), flush=True)


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    """Each row as soon as it comes. The first row's keys are the columns."""
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        print(f"| {' | '.join(str(row.get(name, '')) for name in columns)} |", flush=True)


def at_least(ratio: float, target: float | None) -> dict[str, str]:
    verdict = f"{target:g}×: {_verdict(ratio >= target)}" if target else ""
    return {"Ratio": f"{ratio:.2f}×", "Target": verdict}


def under(value: float, target: float, unit: str) -> dict[str, str]:
    verdict = f"under {target:g}{unit}: {_verdict(value < target)}"
    return {"Measured": f"{value:.2f}{unit}", "Target": verdict}


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"
