"""From a sweep's data set entry to a prepared data set."""

from functools import partial
from pathlib import Path

from harness.config.sweep import DatasetEntry, Generator
from harness.data import movielens, synthetic, text
from harness.data.cache import cached
from harness.data.dataset import Dataset, prepare
from harness.data.sources import read_source
from harness.digests import code_digest, digest

DATASETS = {"ml-100k": movielens.CREDIT, "ml-1m": movielens.CREDIT, "synthetic": synthetic.CREDIT}
"""The built-in data sets, with their credits."""

_PUBLISHED = {
    "ml-100k": (movielens.ML_100K, movielens.read_100k),
    "ml-1m": (movielens.ML_1M, movielens.read_1m),
}


def load_dataset(entry: DatasetEntry, data_dir: Path | None = None) -> Dataset:
    """Prepared once for each content of the files and each version of this package's code."""
    if entry.name == "synthetic":
        spec = entry.generator or Generator()
        content: list[object] = [spec.model_dump()]
        read = partial(synthetic.generate, spec)
    else:
        source, reader = _PUBLISHED[entry.name]
        files = read_source(source, data_dir)
        content = [file.content for file in files.values()]
        read = partial(reader, files)
    key = digest(*content, text.recipe(entry.word_vectors), code_digest(__name__))
    return cached(f"{entry.name}-{key}", lambda: prepare(read(), entry.word_vectors))
