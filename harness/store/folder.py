"""Reads and writes a run folder. The fits' own files are the source of truth."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import parquet

from harness.data.schema import Schema
from harness.errors import InputError
from harness.store.manifest import FORMAT_VERSION, Manifest
from harness.store.result import FitResult
from harness.system.atomic import write_atomically

_LOCK = ".lock"
_DAMAGE = (OSError, pa.ArrowException, KeyError, IndexError, UnicodeError)
_COUNTS = ("best_epoch", "parameter_count", "train_rows", "known_rows", "test_rows", "cold_rows")
_MEASURES = (*_COUNTS, "hit_epoch_cap", "device", "compiled", "train_seconds")
_TYPES = {"repeat": "int64", "error": "string", "hit_epoch_cap": "boolean", "compiled": "boolean"}
_KEYS = ("fit_id", "dataset", "model", "model_name", "repeat")
RESERVED_COLUMNS = {*_KEYS, "status", "error", *_MEASURES, "rmse", "mae", "chosen", "node", "gpu"}
"""No parameter can have one of these names."""
RESERVED_COLUMNS |= {"searched", "search_id", "candidate_id", "number"}


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest_path = self.path / "manifest.json"

    def check(self) -> None:
        """Refuse a path that holds something other than a run that this version can write."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if not (self.path / _LOCK).exists() and any(self.path.glob("[!.]*")):
            try:
                self.read_manifest()
            except InputError as error:
                raise InputError(f"{error} It holds other files: choose another --out.") from None
        elif self.manifest_path.exists():
            self._manifest_data()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder, so that no other run writes to it."""
        self.check()
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            for leftover in self.path.glob("**/.*.partial"):
                leftover.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def _manifest_data(self) -> Any:
        """None if it cannot be read: a run rewrites the manifest, and so mends it."""
        try:
            data = json.loads(self.manifest_path.read_bytes())
            newer = data["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if newer:
            raise InputError(f"{self.path} was written by a newer recharness. Upgrade to open it.")
        return data

    def read_manifest(self) -> Manifest:
        try:
            return Manifest.model_validate(self._manifest_data())
        except ValueError:
            raise InputError(f"{self.path} is not a run folder: no valid manifest.json.") from None

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.manifest_path, manifest.model_dump_json(indent=1).encode())

    def write_ids(self, fingerprint: str, schema: Schema) -> None:
        """The original ids, by the numbers that the evidence uses."""
        path = self.path / "ids" / f"{fingerprint}.parquet"
        if not path.exists():
            sides = {"user": schema.users.ids, "item": schema.items.ids}
            table = pd.concat(
                pd.DataFrame({"side": side, "number": range(len(ids)), "id": ids})
                for side, ids in sides.items()
            )
            write_atomically(path, table.to_parquet(index=False))

    def _fit_path(self, fit_id: str, ok: bool) -> Path:
        return self.path / ("fits" if ok else "failures") / f"{fit_id}.parquet"

    def write_fit(self, result: FitResult) -> None:
        ok = result.status == "ok"
        write_atomically(self._fit_path(result.fit_id, ok), result.to_parquet())
        if ok:
            self._fit_path(result.fit_id, ok=False).unlink(missing_ok=True)

    def read_fit(self, fit_id: str) -> FitResult | None:
        """The fit's result or else its last failure. A damaged file counts as missing."""
        return _read(self._fit_path(fit_id, ok=True)) or _read(self._fit_path(fit_id, ok=False))

    def write_candidate(self, result: FitResult) -> None:
        write_atomically(self.path / "candidates" / f"{result.fit_id}.parquet", result.to_parquet())

    def read_candidate(self, candidate_id: str) -> FitResult | None:
        return _read(self.path / "candidates" / f"{candidate_id}.parquet")

    def write_search(self, search_id: str, history: list[dict[str, Any]]) -> None:
        content = pd.DataFrame(history).to_parquet(index=False)
        write_atomically(self.path / "searches" / f"{search_id}.parquet", content)

    def read_search(self, search_id: str) -> list[dict[str, Any]]:
        """A record for each of its candidates that has ended, in the order of asking."""
        try:
            with parquet.ParquetFile(self.path / "searches" / f"{search_id}.parquet") as file:
                return file.read(use_threads=False).to_pylist()
        except _DAMAGE:
            return []

    def read_rows(self, manifest: Manifest) -> dict[str, dict[str, Any]]:
        """The scalar columns of each current fit that has a file, by its id."""
        ids = {fit_id for setting in manifest.settings for fit_id in setting.fit_ids}
        ids &= {path.stem for path in self.path.glob("f*s/*.parquet")}
        return {fit_id: as_row(result) for fit_id in ids if (result := self.read_fit(fit_id))}

    def write_results(self, results: pd.DataFrame) -> None:
        write_atomically(self.path / "results.parquet", results.to_parquet(index=False))

    def write_candidates(self, candidates: pd.DataFrame | None) -> None:
        """None, for a sweep with no search, removes the table of an earlier one."""
        path = self.path / "candidates.parquet"
        if candidates is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, candidates.to_parquet(index=False))


def _read(path: Path) -> FitResult | None:
    try:
        result = FitResult.read(path)
    except _DAMAGE:
        return None
    return result if result.fit_id == path.stem else None


def as_row(result: FitResult) -> dict[str, Any]:
    """Its columns of `results.parquet`. The long texts stay in the fit's own file."""
    values = {k: v for k, v in result.values.items() if k not in ("recipe", "traceback")}
    return {"status": result.status, "error": result.error, **values}


def tabulate(manifest: Manifest, rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each of the manifest's fits that is in `rows`, with its present label."""
    records = [
        {
            **rows[fit_id],
            **setting.params,
            **dict.fromkeys(setting.space),
            **json.loads(rows[fit_id].get("searched", "{}")),
            "fit_id": fit_id,
            "dataset": setting.dataset,
            "model": setting.model,
            "model_name": setting.model_name,
            "repeat": repeat,
        }
        for setting in manifest.settings
        for repeat, fit_id in enumerate(setting.fit_ids)
        if fit_id in rows
    ]
    kinds = parameter_kinds([setting.params for setting in manifest.settings], records)
    protocols = [dataset.protocol for dataset in manifest.datasets]
    metrics = [name for p in protocols for name in (*p.metrics, f"val_{p.select}")]
    first = [*_KEYS, *kinds, "status", "error"]
    table = pd.DataFrame(records)
    table = table.reindex(columns=list(dict.fromkeys([*first, *metrics, *_MEASURES, *table])))
    types = dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(metrics, "float64")
    return with_one_type_each(table, kinds).astype(types | _TYPES)


def parameter_kinds(
    settings: Sequence[Mapping[str, Any]], records: Sequence[Mapping[str, Any]]
) -> dict[str, set[type]]:
    """The types of each parameter's values. Records may hold others, from a search."""
    names = dict.fromkeys(name for params in settings for name in params)
    rows = [*settings, *records]
    return {name: {type(row.get(name)) for row in rows} - {type(None)} for name in names}


def with_one_type_each(table: pd.DataFrame, kinds: Mapping[str, set[type]]) -> pd.DataFrame:
    for name, found in kinds.items():
        if len(found) > 1 and not found <= {int, float}:  # a Parquet column has one type
            table[name] = table[name].map(str, na_action="ignore")
    # Whole numbers stay whole beside the gaps of models that lack them.
    return table.astype({name: "Int64" for name, found in kinds.items() if found == {int}})
