"""Keeps prepared data sets in the user's cache folder, as NumPy archives."""

import io
import json
import logging
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness.data.dataset import Dataset
from harness.data.schema import Field, Interactions, Schema, Side
from harness.data.sources import cache_folder
from harness.system.atomic import write_atomically

_GIVEN = ("test", "negatives", "validation")


def cached(key: str, build: Callable[[], Dataset]) -> Dataset:
    """The data set stored under `key`. A missing or damaged one is built and stored."""
    path = cache_folder() / "prepared" / f"{key}.npz"
    try:
        return _load(path)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        dataset = build()
    try:
        write_atomically(path, _dump(dataset))
    except OSError as error:
        logging.getLogger("harness").warning(
            "Cannot keep prepared data in %s (%s). Set HARNESS_CACHE_DIR to another folder.",
            path.parent,
            error.strerror,
        )
    return dataset


def _dump(dataset: Dataset) -> bytes:
    given = {name: getattr(dataset, name) for name in _GIVEN}
    arrays = {k: v for k, v in (vars(dataset.interactions) | given).items() if v is not None}
    sides = {}
    for name, side in vars(dataset.schema).items():
        sides[name] = [side.ids.tolist(), [[f.name, f.kind, f.size] for f in side.attributes]]
        arrays |= {f"{name}{n}": field.values for n, field in enumerate(side.attributes)}
    titles = None if dataset.titles is None else dataset.titles.tolist()
    facts = {name: getattr(dataset, name) for name in ("fingerprint", "repeats", "cut")}
    about = json.dumps([sides, dataset.notes, titles, facts])
    buffer = io.BytesIO()
    np.savez(buffer, about=np.frombuffer(about.encode(), np.uint8), allow_pickle=False, **arrays)
    return buffer.getvalue()


def _load(path: Path) -> Dataset:
    with path.open("rb") as file, np.load(file) as arrays:
        sides, notes, titles, facts = json.loads(arrays["about"].tobytes())
        schema = {
            side: Side(
                np.array(ids, dtype=object),
                tuple(
                    Field(name, kind, size, arrays[f"{side}{n}"])
                    for n, (name, kind, size) in enumerate(fields)
                ),
            )
            for side, (ids, fields) in sides.items()
        }
        rows = Interactions(
            arrays["user"], arrays["item"], arrays.get("rating"), arrays.get("time")
        )
        given = {name: arrays.get(name) for name in _GIVEN}
    titles = None if titles is None else np.array(titles, dtype=object)
    return Dataset(Schema(**schema), rows, notes=tuple(notes), titles=titles, **facts, **given)
