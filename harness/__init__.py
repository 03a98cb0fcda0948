"""A distributed benchmarking harness for recommender models."""

from collections.abc import Mapping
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
) -> "pd.DataFrame":
    """Run a sweep file or a shipped sweep as `python -m harness.run` does, and give a row per fit.

    `overrides` maps dotted keys to values, as `--set` does. Bad input raises
    `harness.errors.InputError`. A fit that fails raises nothing: see the `status` column.
    """
    from harness.running.run import Run

    run = Run.prepare(sweep, out, data_dir, overrides or {}, demo, address)
    return run.preview() if dry_run else run.execute(report)


def load_results(run_dir: str | Path) -> "pd.DataFrame":
    """A row for each fit of a run folder that has ended, also while the run goes on."""
    from harness.store.folder import RunFolder, tabulate

    folder = RunFolder(run_dir)
    manifest = folder.read_manifest()
    return tabulate(manifest, folder.read_rows(manifest))
