"""A run folder's manifest: the resolved sweep, its current fits, and where they came from."""

import logging
import os
import platform
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, InstanceOf

from harness import __version__
from harness.config.protocol import Protocol
from harness.config.search import SearchOptions
from harness.config.space import Space
from harness.config.sweep import Sweep
from harness.metrics import Column
from harness.metrics.own import is_own, metric_file
from harness.store.result import FORMAT_VERSION


class DatasetRecord(BaseModel):
    name: str
    fingerprint: str
    users: int
    items: int
    interactions: int
    protocol: Protocol
    credit: str
    synthetic: bool
    notes: list[str]
    # Format 1 lacks these.
    tied_share: float | None = None  # of the rows: those with another of their user at that time
    repeats: int | None = None  # rows that were dropped because they repeat a pair


class SettingRecord(BaseModel):
    dataset: str
    model: str  # the label
    model_name: str
    params: dict[str, Any]
    defaults: bool
    reconstruction: bool
    fit_ids: list[str]  # by repeat
    space: Space = {}  # if it is searched. Then `params` is where the search starts
    search_ids: list[str] = []  # by repeat; a shared search is the first repeat's


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    sweep: Sweep
    datasets: list[DatasetRecord]
    skipped_datasets: dict[str, str]
    settings: list[SettingRecord]
    provenance: dict[str, Any]
    asked: list[InstanceOf[Column]] = Field(default=[], exclude=True)  # by a reader

    def columns(self, dataset: DatasetRecord) -> dict[str, Column]:
        """The test metrics on a data set, by name."""
        protocol = dataset.protocol
        asked = [column for column in self.asked if not protocol.obstacle(column, lists=True)]
        return {column.name: column for column in (*map(protocol.find, protocol.columns), *asked)}

    @cached_property
    def columns_by_fit(self) -> dict[str, list[Column]]:
        """Two entries of one data set may share fits, and want different metrics of them."""
        wanted = {data.name: list(self.columns(data).values()) for data in self.datasets}
        found: dict[str, list[Column]] = {}
        for setting in self.settings:
            own = wanted[setting.dataset]
            for fit_id in setting.fit_ids:
                found[fit_id] = own if found.get(fit_id, own) is own else found[fit_id] + own
        return found

    def without_lost_metrics(self) -> Self:
        """A folder opens elsewhere too, where the files of its own metrics may be missing."""
        for data in self.datasets:
            entries = data.protocol.metrics
            if lost := [e for e in entries if is_own(e) and not metric_file(e).is_file()]:
                logging.getLogger("harness").warning(
                    "Leaving out %s: no such file.", ", ".join(lost)
                )
                data.protocol = data.protocol.changed(
                    "", {"metrics": [e for e in entries if e not in lost]}
                )
        return self

    @property
    def search(self) -> SearchOptions | None:
        """The sweep's, if any model is searched."""
        return self.sweep.search if any(setting.space for setting in self.settings) else None


@cache
def library_versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "recharness": __version__}
    for name in (
        "torch",
        "ray",
        "numpy",
        "numba",
        "pandas",
        "pyarrow",
        "scikit-surprise",
        "implicit",
    ):
        with suppress(metadata.PackageNotFoundError):  # a node may lack some
            found[name] = metadata.version(name)
    return found


@cache
def processor_name() -> str:
    details = Path("/proc/cpuinfo")
    for line in details.read_text().splitlines() if details.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def describe_machine() -> dict[str, Any]:
    """The machine that ran the command. Each fit also records the device that trained it."""
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": library_versions(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor_name(),
        "cores": os.cpu_count(),
    }
