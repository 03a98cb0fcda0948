"""From a sweep's data set entry to a prepared data set."""

from functools import partial
from pathlib import Path

from harness.config.datasets import DatasetEntry, Generator
from harness.data import book_crossing, given, movielens, synthetic, text
from harness.data.cache import cached
from harness.data.dataset import Dataset, prepare
from harness.data.sources import read_file, read_source
from harness.digests import code_digest, digest

_PUBLISHED = {
    "book-crossing": (book_crossing.SOURCE, book_crossing.read, book_crossing.CREDIT),
    "ml-100k": (movielens.ML_100K, movielens.read_100k, movielens.CREDIT),
    "ml-1m": (movielens.ML_1M, movielens.read_1m, movielens.CREDIT),
}
DATASETS = (*_PUBLISHED, "synthetic")


def credit_for(entry: DatasetEntry) -> str:
    if entry.train and entry.test:
        return f"The files {entry.train.name} and {entry.test.name}"
    return synthetic.CREDIT if entry.name == "synthetic" else _PUBLISHED[entry.name][2]


def load_dataset(entry: DatasetEntry, data_dir: Path | None = None) -> Dataset:
    """Prepared once for each content of the files and each version of this package's code."""
    content: list[object]
    if entry.train:
        paths = {"train": entry.train, "test": entry.test, "negatives": entry.negatives}
        files = {role: read_file(path) for role, path in paths.items() if path}
        content = [entry.columns and entry.columns.model_dump()]
        read = partial(given.read, files, entry.columns)
    elif entry.name == "synthetic":
        spec, files = entry.generator or Generator(), {}
        content = [spec.model_dump()]
        read = partial(synthetic.generate, spec)
    else:
        source, reader, _ = _PUBLISHED[entry.name]
        files = read_source(source, data_dir)
        content = []
        read = partial(reader, files)
    content += [list(files), *(file.content for file in files.values())]
    key = digest(*content, text.recipe(entry.word_vectors), code_digest(__name__))
    return cached(key, lambda: prepare(read(), entry.word_vectors))
