"""Reads and writes a run folder. The fits' own files are the source of truth."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import parquet

from harness.data.schema import Schema
from harness.errors import InputError
from harness.store import history
from harness.store.manifest import FORMAT_VERSION, Manifest
from harness.store.migration import upgrade_manifest
from harness.store.report_files import remove_report
from harness.store.result import FitResult
from harness.store.table import as_row
from harness.system.atomic import write_atomically

_LOCK = ".recharness.lock"
_BY_ID = re.compile(r"[0-9a-f]{24}\.[a-z.]+")
_UNFINISHED = re.compile(r"\..+\.[a-z]+\.[0-9]+\.partial")
_DAMAGE = (OSError, pa.ArrowException, KeyError, IndexError, UnicodeError)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest_path = self.path / "manifest.json"

    def check(self) -> None:
        """Refuse a path that holds something other than a run that this version can write."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        self._manifest_data()
        if any(self.path.glob("[!.]*")) and not self._holds_results():
            try:
                self.read_manifest()
            except InputError as error:
                raise InputError(f"{error} It holds other files: choose another --out.") from None

    def _holds_results(self) -> bool:
        """Then it is a run folder even if its manifest is damaged."""
        return any(map(_read, self.path.glob("f*s/*.parquet")))

    def files_by_id(self) -> Iterator[Path]:
        """The files of every fit, candidate, search and data set, current or not."""
        return (path for path in self.path.glob("*/*") if _BY_ID.fullmatch(path.name))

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
            for path in [*self.path.glob(".*.partial"), *self.path.glob("*/.*.partial")]:
                # Other commands may be writing to those two.
                if _UNFINISHED.fullmatch(path.name) and path.parent not in (
                    self.path / "debug",
                    self.path / "report",
                ):
                    path.unlink(missing_ok=True)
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
        data = self._manifest_data()
        try:
            if data["format_version"] == 1:
                data = upgrade_manifest(data, lambda n: getattr(self.read_fit(n), "arrays", {}))
            return Manifest.model_validate(data).without_lost_metrics()
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path} is not a run folder: no valid manifest.json.") from None

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.manifest_path, _as_json(manifest))

    def write_sweep(self, manifest: Manifest, source: history.Source, keep_last: bool) -> None:
        """Its manifest and text, in place of those of the folder's last sweep."""
        text = history.sweep_text(manifest.sweep, source.base)
        history.replace_sweep(self.path, _as_json(manifest), text, source.content, keep_last)

    def write_ids(self, fingerprint: str, schema: Schema) -> None:
        """The original ids, by the numbers that the evidence uses. A damaged file is mended."""
        path = self.path / "ids" / f"{fingerprint}.parquet"
        sides = {"user": schema.users.ids, "item": schema.items.ids}
        with suppress(*_DAMAGE), parquet.ParquetFile(path, page_checksum_verification=True) as file:
            if file.read(use_threads=False).num_rows == sum(map(len, sides.values())):
                return
        table = pd.concat(
            pd.DataFrame({"side": side, "number": range(len(ids)), "id": ids})
            for side, ids in sides.items()
        )
        write_atomically(path, table.to_parquet(index=False, write_page_checksum=True))

    def traceback_path(self, fit_id: str) -> Path:
        """Where the traceback of a fit's last failure is, if that had one."""
        return self._fit_path(fit_id, ok=False).with_suffix(".txt")

    def read_ids(self, fingerprint: str) -> tuple[np.ndarray, np.ndarray]:
        """The users' and the items'."""
        path = self.path / "ids" / f"{fingerprint}.parquet"
        try:
            ids = pd.read_parquet(path).groupby("side")["id"]
            return ids.get_group("user").to_numpy(object), ids.get_group("item").to_numpy(object)
        except _DAMAGE:
            raise InputError(f"{path} is missing or damaged. Run the sweep again.") from None

    def _fit_path(self, fit_id: str, ok: bool) -> Path:
        return self.path / ("fits" if ok else "failures") / f"{fit_id}.parquet"

    def write_fit(self, result: FitResult) -> None:
        ok, traceback = result.status == "ok", self.traceback_path(result.fit_id)
        if text := result.values.get("traceback"):
            write_atomically(traceback, text.encode(errors="replace"))
        else:
            traceback.unlink(missing_ok=True)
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
        return {
            fit_id: as_row(result, manifest) for fit_id in ids if (result := self.read_fit(fit_id))
        }

    def write_results(self, results: pd.DataFrame) -> None:
        """A report of other results is removed."""
        path, content = self.path / "results.parquet", results.to_parquet(index=False)
        if not path.is_file() or path.read_bytes() != content:
            remove_report(self.path)
            write_atomically(path, content)

    def write_candidates(self, candidates: pd.DataFrame | None) -> None:
        """None, for a sweep with no search, removes the table of an earlier one."""
        path = self.path / "candidates.parquet"
        if candidates is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, candidates.to_parquet(index=False))


def _as_json(manifest: Manifest) -> bytes:
    return manifest.model_dump_json(indent=1).encode()


def _read(path: Path) -> FitResult | None:
    try:
        result = FitResult.read(path)
    except _DAMAGE:
        return None
    return result if result.fit_id == path.stem else None
