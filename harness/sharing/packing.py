"""A run's sweep, own code and outside lists, laid out to run from any folder."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from harness.config.sweep import Sweep
from harness.contract import Model
from harness.data.files import File
from harness.errors import InputError
from harness.metrics.own import is_own, metric_file, metric_name
from harness.planning.outside import lists_path
from harness.planning.own_models import own_code
from harness.planning.registry import OUTSIDE
from harness.sharing.opening import OpenRun, is_frame
from harness.store.manifest import SettingRecord
from harness.system.digests import digest, first_party

_ABSOLUTE = re.compile(r"(~|/[^/]+)/.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def moved(value: Any, moves: Mapping[str, str]) -> Any:
    """A JSON value, with each text that is among `moves` replaced."""
    if isinstance(value, dict):
        return {key: moved(inner, moves) for key, inner in value.items()}
    if isinstance(value, list):
        return [moved(inner, moves) for inner in value]
    return moves.get(value, value) if isinstance(value, str) else value


class Packing:
    """A path below the sweep's folder keeps its place there, and any other is given one."""

    def __init__(self, run: OpenRun) -> None:
        self.run, self.base = run, run.base
        self.files: dict[str, bytes] = {}  # by their places
        self.moves: dict[str, str] = {}  # from a text of the sweep to the artefact's
        self.needed: dict[str, list[str]] = {}  # the places of files left out, by data set
        self.models: dict[str, type[Model]] = {}  # by name
        self.places: dict[Path, Path] = {}  # of the files and folders that lie elsewhere

        keys = run.sweep_as_written().model_dump(mode="json", exclude_unset=True)
        keys.pop("paths_from", None)
        for entry, written in zip(run.sweep.datasets, keys["datasets"], strict=True):
            for key in [*entry.inputs, *["word_vectors"] * bool(entry.word_vectors)]:
                holder, name = (
                    (written[key], "path") if key in ("users", "items") else (written, key)
                )
                holder[name] = self._data_place(holder[name], entry.name, key)
                self.needed.setdefault(entry.name, []).append(holder[name])
        protocols = [keys["protocol"], *(entry.protocol for entry in run.sweep.datasets)]
        protocols += [record.protocol.model_dump() for record in run.manifest.datasets]
        for metric in filter(is_own, _texts([part.get("metrics") for part in protocols])):
            self._add_metric(metric)
        self._add_models()
        for text in filter(_ABSOLUTE.match, _texts(keys)):
            if text not in self.moves:  # a parameter that names a file
                self.needed.setdefault("", []).append(self._data_place(text, "", ""))
        # Another machine may have fewer cores and cards. No fit's id depends on them.
        for key in ("cpus", "gpus"):
            if keys.get("resources", {}).get(key):
                del keys["resources"][key]
        self.sweep = Sweep.parse(moved(keys, self.moves), "The artefact's sweep")

    def _place(self, given: str | Path, name: str | None = None) -> Path:
        """`name` is for what lies elsewhere, in place of its own."""
        given = Path(given).expanduser()
        if not given.is_absolute() and ".." not in given.parts:
            return given
        path = (self.base / given).parent.resolve() / given.name
        if path.is_relative_to(self.base):
            return path.relative_to(self.base)
        if path not in self.places:
            options = (Path(str(n) * (n > 1), name or path.name) for n in count(1))
            taken = self.places.values()
            self.places[path] = next(
                place
                for place in options
                if place not in taken and not (self.base / place).exists()
            )
        return self.places[path]

    def _data_place(self, given: str, dataset: str, key: str) -> str:
        if is_frame(given):
            return self._place(Path("/", digest(dataset, key)), f"{key}.parquet").as_posix()
        path = Path(given).expanduser()
        outer = next((above for above in path.parents if (self.base / above).is_file()), path)
        self.moves[given] = (self._place(outer) / path.relative_to(outer)).as_posix()  # in a zip
        return self.moves[given]

    def _add(self, place: Path, content: bytes) -> None:
        if self.files.setdefault(place.as_posix(), content) != content:
            raise InputError(f"Two different files would be {place} in the artefact. Rename one.")

    def _add_code(self, entry: str, file: Path, sources: Mapping[Path, Path]) -> None:
        """`entry` is `file:name`, and `sources` go by their paths from that file's folder."""
        folder = self._place(file.parent, "code")
        self.moves[entry] = f"{(folder / file.name).as_posix()}:{entry.rpartition(':')[2]}"
        for place, source in sources.items():
            self._add(folder / place, source.read_bytes())

    def _add_metric(self, entry: str) -> None:
        file = (self.base / metric_file(entry)).resolve()
        if not file.is_file():
            raise InputError(f"The metric {metric_name(entry)}: there is no file {file}.")
        found = first_party(file.stem, file.parent, apart=("harness",)).values()
        own = {path.relative_to(file.parent): path for path in found}
        self._add_code(entry, file, own | {Path(file.name): file})

    def _add_models(self) -> None:
        """Their files must be those that the results came from."""
        names = {entry.shown: entry.name for entry in self.run.sweep.models}
        for setting in self.run.manifest.settings:
            name = names.get(setting.model, setting.model_name)
            if name == OUTSIDE:
                self._add_lists(setting)
            if name not in self.models:
                same = (s for s in self.run.manifest.settings if s.model_name == setting.model_name)
                fit = self.run.first_result(n for other in same for n in other.fit_ids)
                self.models[name] = self.run.model(setting, fit if ":" in name else None)
                place = name.rpartition(":")[0]
                if place.endswith(".py"):
                    self._add_code(
                        name, (self.base / Path(place).expanduser()).resolve(), own_code()
                    )
                elif place:
                    for path, source in own_code().items():
                        self._add(path, source.read_bytes())
            self.moves[setting.model_name] = self.moves.get(name, name)

    def _add_lists(self, setting: SettingRecord) -> None:
        template = setting.params["lists"]
        parts = [part for part in ("{dataset}", "{repeat}") if part in template] or ["all"]
        suffix = Path(template.removesuffix(".gz")).suffix
        folder = f"lists/{1 + sum(place.startswith('lists/') for place in self.moves.values())}"
        place = self.moves.setdefault(template, f"{folder}/{'-'.join(parts)}{suffix}")
        for repeat, fit_id in enumerate(setting.fit_ids):
            if fit := self.run.first_result([fit_id]):
                file = File(lists_path(template, self.base, setting.dataset, repeat))
                if file.digest() != json.loads(fit.values["recipe"])["lists"]:
                    raise InputError(
                        f"{file.origin} has changed since the run. Run the sweep again."
                    )
                self._add(lists_path(place, Path(), setting.dataset, repeat), file.read())
