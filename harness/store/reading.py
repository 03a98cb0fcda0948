"""A run folder's results, with any further metrics that its reader asks for."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.errors import InputError
from harness.metrics.columns import FULL, Column, find
from harness.metrics.own import is_own, load_own_metric, metric_file, metric_name
from harness.store.folder import RunFolder
from harness.store.manifest import Manifest
from harness.store.table import tabulate


def read_results(run_dir: str | Path, metrics: Sequence[str]) -> pd.DataFrame:
    folder = RunFolder(run_dir)
    manifest = folder.read_manifest()
    manifest.asked = [_column(name, manifest) for name in metrics]
    return tabulate(manifest, folder.read_rows(manifest))


def _column(name: str, manifest: Manifest) -> Column:
    protocols = [dataset.protocol for dataset in manifest.datasets]
    own = [entry for protocol in protocols for entry in protocol.metrics if is_own(entry)]
    if is_own(name):
        own.append(f"{metric_file(name)}:{metric_name(name).partition('@')[0].removeprefix(FULL)}")
    column = find(metric_name(name), map(load_own_metric, own))
    if manifest.format_version == 1 and not column.per_user:
        raise InputError(f"{name} needs what fits keep since format 2. Run the sweep again.")
    obstacles = [p.obstacle(column, "lists" in manifest.sweep.keep) for p in protocols]
    if all(obstacles):
        raise InputError(f"{obstacles[0]}.")
    return column
