"""A distributed benchmarking harness for recommender models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from harness.sharing.recommenders import KeptLists, KeptModel

__version__ = "0.1.0"
__all__ = ["load_lists", "load_model", "load_results", "load_split", "run_sweep"]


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


def load_split(
    run_dir: str | Path,
    dataset: str | None = None,
    repeat: int = 0,
    *,
    data_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """A repeat's rows: user, item, any rating and time, and part (train, validation or test).

    A user's rows are in the order in which models get them. The data are read again, and must be
    what the run had. `data_dir` and `overrides`, as for `run_sweep`, say where they are now.
    """
    from harness.sharing.opening import OpenRun
    from harness.sharing.splits import read_split

    return read_split(OpenRun(run_dir, data_dir, overrides), dataset, repeat)


def load_model(
    run_dir: str | Path,
    model: str | None = None,
    dataset: str | None = None,
    repeat: int = 0,
    *,
    params: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> "KeptModel":
    """The model with this label, from a run with `keep: [models]`. Call its `recommend`.

    Of a grid's settings it is the best on validation data, among those that have `params`.
    """
    from harness.sharing.opening import OpenRun
    from harness.sharing.recommenders import Kept

    return Kept(OpenRun(run_dir, data_dir, overrides), model, dataset, repeat, params).model()


def load_lists(
    run_dir: str | Path,
    model: str | None = None,
    dataset: str | None = None,
    repeat: int = 0,
    *,
    params: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> "KeptLists":
    """As `load_model`, for a run with `keep: [lists]`: the test users' top 100, with no scores."""
    from harness.sharing.opening import OpenRun
    from harness.sharing.recommenders import Kept

    return Kept(OpenRun(run_dir, data_dir, overrides), model, dataset, repeat, params).lists()
