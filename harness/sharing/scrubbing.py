"""A run's manifest, results and report, without the paths of the machine that made them."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.sharing.packing import Packing, moved
from harness.store.folder import RunFolder
from harness.store.manifest import Manifest, SettingRecord
from harness.store.result import FitResult

_START = r"(?<![\w.:/~)\]}])"
# The folders of a path. Only between quotes can it be told where one with spaces ends.
_FOLDERS = re.compile(
    rf"""(?<=['"])~?/(?:[^/'"\n]+/)+|(?:file://|{_START}~?)/(?:[^\s/'"]+/)+(?=[^\s/])"""
)
_ONLY_HERE = ["node"]  # a worker's address


class ScrubbedRun(RunFolder):
    """Reads the packed run, and has `path` for what is written, such as a report."""

    def __init__(self, packing: Packing, path: Path) -> None:
        super().__init__(path)
        self.packing, self.run = packing, packing.run
        run = packing.run
        folders = [run.base, run.folder.path, run.data_dir, Path.home(), Path(sys.prefix)]
        folders += [run.invocation.get("folder"), *(path.parent for path in packing.places)]
        named = {str(to(Path(f))) for f in folders if f for to in (Path.absolute, Path.resolve)}
        names = "|".join(map(re.escape, sorted(named - {"/"}, key=len, reverse=True)))
        self._known = re.compile(rf"(?:file://|(?<![\w./]))(?:{names})(?:/|(?![\w-]))")

    def text(self, text: str) -> str:
        if text in self.packing.moves:
            return self.packing.moves[text]
        known = self._known.sub(lambda found: "" if found[0].endswith("/") else ".", text)
        return _FOLDERS.sub("", known)

    def check_text(self, name: str, content: bytes) -> None:
        """For what cannot be rewritten, such as a model's source."""
        for number, line in enumerate(content.decode(errors="replace").splitlines(), start=1):
            if found := self._known.search(line):
                raise InputError(
                    f"{name}, line {number}, names the local folder {found[0]}, which an artefact "
                    "must not. Remove it there, and run the sweep again."
                )

    def read_manifest(self) -> Manifest:
        """Its own metrics keep their paths, since a report has to load them."""
        old, moves = self.run.manifest, self.packing.moves
        settings = [moved(setting.model_dump(mode="json"), moves) for setting in old.settings]
        invocation = {"sweep": "sweep.yaml", "set": {}, "demo": False}
        changes = {
            "sweep": self.packing.sweep,
            "settings": list(map(SettingRecord.model_validate, settings)),
            "datasets": [
                record.model_copy(update={"notes": list(map(self.text, record.notes))})
                for record in old.datasets
            ],
            "skipped_datasets": {
                name: self.text(why) for name, why in old.skipped_datasets.items()
            },
            "provenance": old.provenance | {"invocation": invocation},
        }
        return old.model_copy(update=changes)

    def read_fit(self, fit_id: str) -> FitResult | None:
        if not (fit := self.run.folder.read_fit(fit_id)):
            return None
        return replace(fit, error=fit.error and self.text(fit.error), values=self._row(fit.values))

    def read_search(self, search_id: str) -> list[dict[str, Any]]:
        return list(map(self._row, self.run.folder.read_search(search_id)))

    def read_rows(self, manifest: Manifest) -> dict[str, dict[str, Any]]:
        return {key: self._row(row) for key, row in self.run.folder.read_rows(manifest).items()}

    def _row(self, row: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in row.items() if name not in _ONLY_HERE}
        return {k: self.text(v) if isinstance(v, str) else v for k, v in kept.items()}
