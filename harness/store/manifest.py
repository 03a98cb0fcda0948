"""A run folder's manifest: the resolved sweep, its current fits, and where they came from."""

import os
import platform
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness import __version__
from harness.config.search import SearchOptions
from harness.config.space import Space
from harness.config.sweep import Protocol, Sweep

FORMAT_VERSION = 1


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
