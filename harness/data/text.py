"""Text as the mean of its words' fastText vectors."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unicodedata import category, normalize

import numpy as np

from harness.errors import InputError

_IN_WORDS = "_\u200c\u200d"  # Persian and the Indic scripts have these joiners inside words
# One worker, because more would race and make the vectors differ between runs.
_FASTTEXT = {
    "vector_size": 32,
    "sg": 1,
    "epochs": 20,
    "min_count": 1,
    "bucket": 100_000,
    "seed": 0,
    "workers": 1,
}


def tokenise(value: str) -> list[str]:
    """Letters and digits, with their combining marks, which `\\w` leaves out."""
    text = normalize("NFC", value.casefold())
    kept = (c if c.isalnum() or c in _IN_WORDS or category(c)[0] == "M" else " " for c in text)
    return "".join(kept).split()


@cache
def _file_digest(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recipe(word_vectors: Path | None) -> object:
    """All that decides the vectors, apart from the text."""
    if word_vectors is None:
        return [_FASTTEXT, version("gensim")]
    try:
        return _file_digest(word_vectors, word_vectors.stat().st_mtime_ns)
    except OSError as error:
        raise InputError(f"Cannot read word_vectors {word_vectors}: {error.strerror}.") from None


def embed(texts: list[list[str]], word_vectors: Path | None) -> np.ndarray:
    """A vector per text: centred, of mean square length 1, and zero where no word is known.

    Vectors trained on short titles share one long common direction. Without centring, every title
    would look alike to the model for many epochs.
    """
    if not any(texts):
        return np.zeros((len(texts), 1), np.float32)
    words = _load(word_vectors) if word_vectors else _train(texts)
    vectors = np.zeros((len(texts), words.vector_size))
    for row, tokens in enumerate(texts):
        if known := [token for token in tokens if token in words]:
            vectors[row] = words[known].mean(axis=0)
    filled = vectors.any(axis=1)
    if not filled.any():
        raise InputError(f"{word_vectors} has none of the data set's words, in lower case.")
    vectors[filled] -= vectors[filled].mean(axis=0)
    vectors /= np.sqrt((vectors[filled] ** 2).sum(axis=1).mean()) or 1
    return vectors.astype(np.float32)


def _train(texts: list[list[str]]) -> Any:
    from gensim.models import FastText

    return FastText(texts, **_FASTTEXT).wv


def _load(path: Path) -> Any:
    from gensim.models import KeyedVectors, fasttext

    try:
        if ".bin" in path.suffixes:
            return fasttext.load_facebook_vectors(str(path))
        return KeyedVectors.load_word2vec_format(str(path))
    except Exception as error:  # gensim raises half a dozen kinds for a file of another format
        raise InputError(f"{path} is not a fastText .bin or .vec file ({error}).") from None
