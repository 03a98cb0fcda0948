"""A distributed benchmarking harness for recommender models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

__version__ = "0.1.0"
__all__ = ["load_results", "run_sweep"]


def run_sweep(
    sweep: str | Path,
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    demo: bool = False,
    dry_run: bool = False,
    report: bool = True,
    debug: bool = False,
) -> "pd.DataFrame":
    """Run a sweep file or a shipped sweep as `python -m harness.run` does, and give a row per fit.

    `overrides` maps dotted keys to values, as `--set` does. Bad input raises
    `harness.errors.InputError`. A fit that fails raises nothing: see the `status` column.
    """
    from harness.cli.progress import Display
    from harness.running.run import Run

    run = Run.prepare(sweep, out, data_dir, overrides or {}, demo, address, debug)
    return run.preview() if dry_run else run.execute(report, Display)


def load_results(run_dir: str | Path, metrics: str | Sequence[str] = ()) -> "pd.DataFrame":
    """A row for each fit of a run folder that has ended, also while the run goes on.

    `metrics` adds columns, such as `full_recall@50` or `mine.py:full_reach@10`, with no training.
    """
    from harness.store.reading import read_results

    return read_results(run_dir, [metrics] if isinstance(metrics, str) else metrics)
