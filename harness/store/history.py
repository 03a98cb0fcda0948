"""Keeps the sweep in its run folder, and what another sweep replaces in `earlier/`."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from harness.config.sweep import Sweep
from harness.store.report_files import remove_report, report_files
from harness.system.atomic import write_atomically

_HEADER = "# Written by recharness: the sweep of this folder's results, with any --set applied.\n"
_ORIGINAL = "sweep.original.yaml"


class Source(NamedTuple):
    """The file that a sweep was read from."""

    content: bytes
    base: Path  # where its relative paths start


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """PyYAML would leave the label 1e3 bare, which a sweep reads as a number."""
        style = '"' if re.match(r"[-+.0-9]", data) else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def sweep_text(sweep: Sweep, base: Path | None) -> str:
    """A sweep file for `sweep`, whose relative paths start at `base`."""
    keys = sweep.model_dump(mode="json", exclude_unset=True, exclude={"paths_from"})
    keys |= {"paths_from": str(base)} if base else {}
    return _HEADER + yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def as_run_path(folder: Path) -> Path:
    path = folder / "sweep.yaml"
    users_own = path.exists() and not _content(path).startswith(_HEADER.encode())
    return folder / "sweep.as-run.yaml" if users_own else path


def replace_sweep(
    folder: Path, manifest: bytes, text: str, original: bytes, keep_last: bool
) -> None:
    """Write these three. With `keep_last`, another sweep's files are first copied to `earlier/`."""
    as_run = as_run_path(folder)
    path, texts = folder / "manifest.json", {as_run: text.encode(), folder / _ORIGINAL: original}
    other_fits = path.exists() and _essence(_content(path)) != _essence(manifest)
    other_text = any(p.exists() and _content(p) != new for p, new in texts.items())
    tables = [folder / "results.parquet", folder / "candidates.parquet"]
    if keep_last and (other_fits or other_text):
        numbers = [int(p.name) for p in folder.glob("earlier/*") if p.name.isdecimal()]
        earlier = folder / "earlier" / str(1 + max(numbers, default=0))
        for old in filter(Path.is_file, [path, *texts, *tables, *report_files(folder)]):
            write_atomically(earlier / old.relative_to(folder), old.read_bytes())
    if other_fits:
        remove_report(folder)
        for table in tables:
            table.unlink(missing_ok=True)
    write_atomically(path, manifest)  # first, since it is what makes this a run folder
    for place, content in texts.items():
        write_atomically(place, content)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _essence(manifest: bytes) -> Any:
    """Without what differs between two runs of one sweep."""
    try:
        return json.loads(manifest) | {"provenance": None}
    except (ValueError, TypeError):
        return manifest
