"""From a sweep's data set entry to a prepared data set."""

from datetime import datetime
from functools import partial
from pathlib import Path

from harness.config.datasets import DatasetEntry, Generator
from harness.data import book_crossing, movielens, synthetic, text
from harness.data.cache import cached
from harness.data.dataset import Dataset, Tables, prepare
from harness.data.files import File
from harness.data.named import NAMED
from harness.data.own.tables import read_tables
from harness.data.selection import RowRules
from harness.data.sources import read_source
from harness.errors import InputError
from harness.system.digests import code_digest, digest

_PUBLISHED = {
    "book-crossing": (book_crossing.SOURCE, book_crossing.read, book_crossing.CREDIT),
    "ml-100k": (movielens.ML_100K, movielens.read_100k, movielens.CREDIT),
    "ml-1m": (movielens.ML_1M, movielens.read_1m, movielens.CREDIT),
}
DATASETS = (*_PUBLISHED, *NAMED, "synthetic")
_NOT_ABOUT_THE_DATA = {"name", "params", "protocol", "exclude", "optional", "word_vectors"}


def credit_for(entry: DatasetEntry) -> str:
    if entry.is_own:
        names = [v.name if isinstance(v, Path) else "a DataFrame" for v in entry.inputs.values()]
        return f"Read from {', '.join(dict.fromkeys(names))}"
    if entry.name in NAMED:
        return NAMED[entry.name].credit
    return synthetic.CREDIT if entry.name == "synthetic" else _PUBLISHED[entry.name][2]


def load_dataset(
    entry: DatasetEntry,
    data_dir: Path | None = None,
    temporal: bool = False,
    cut: int | datetime | None = None,
) -> Dataset:
    """Prepared once for each content of the files and each version of this package's code.

    `temporal` prepares it for a split in time, at the protocol's `cut`. DataFrames are not cached.
    """
    if entry.is_own:
        files = {k: File(v) for k, v in entry.inputs.items() if isinstance(v, Path)}
        frames = {k: v for k, v in entry.inputs.items() if not isinstance(v, Path)}
        read = partial(read_tables, entry, {**files, **frames})
    elif entry.name == "synthetic":
        files, frames = {}, {}
        read = partial(synthetic.generate, entry.generator or Generator())
    elif named := NAMED.get(entry.name):
        entry = named.entry(entry)
        files, frames = read_source(named.source, data_dir), {}
        read = partial(named.read, entry, files)
    else:
        source, reader, _ = _PUBLISHED[entry.name]
        files, frames = read_source(source, data_dir), {}
        read = partial(reader, files)
    rules = RowRules(entry.name, entry.min_rating, entry.min_interactions, temporal, cut)

    def build() -> Dataset:
        tables = read()
        if temporal and entry.order == "file":
            _refuse_rows_by_user(tables, entry.name)
        return prepare(tables, entry.word_vectors, rules)

    if frames:
        return build()
    keys = entry.model_dump(mode="json", exclude=_NOT_ABOUT_THE_DATA)
    content = [keys, temporal, str(cut), list(files), *(file.digest() for file in files.values())]
    return cached(digest(*content, text.recipe(entry.word_vectors), code_digest(__name__)), build)


def _refuse_rows_by_user(tables: Tables, name: str) -> None:
    user = tables.interactions["user"]
    if (user != user.shift()).sum() == user.nunique():
        raise InputError(
            f"{name} lists one user after another, so its order cannot place one cut in time for "
            "all of them. Use split: latest."
        )
