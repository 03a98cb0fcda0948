"""What ItemKNN and UserKNN share: the weighting of X, and the similarity of two vectors.

The definitions are those of Ferrari Dacrema et al., 2021.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from harness.contract import Params, Range, Space

_K1, _B = 1.2, 0.75  # BM25's

SPACE: Space = {
    "neighbours": Range(low=10, high=1000, log=True),
    "shrink": Range(low=0.1, high=1000, log=True),
    "similarity": ["cosine", "jaccard"],
    "weighting": ["none", "tfidf", "bm25"],
}


class KNNParams(Params):
    neighbours: PositiveInt = 200
    shrink: NonNegativeFloat = 10
    similarity: Literal["cosine", "jaccard"] = "cosine"
    weighting: Literal["none", "tfidf", "bm25"] = "none"


def weights(seen: csr_array, item_counts: np.ndarray, weighting: str) -> tuple[np.ndarray, ...]:
    """Those of X's rows and of its columns. Items are the documents, and their users the words."""
    known = item_counts[item_counts > 0]
    idf = np.log(len(known) / (1 + np.diff(seen.indptr))).clip(0)
    tf = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * item_counts / known.mean()))
    return (
        np.ones_like(idf) if weighting == "none" else idf,
        tf if weighting == "bm25" else np.ones_like(tf),
    )


def similarities(
    params: KNNParams,
    products: Iterable[tuple[slice, csr_array]],
    row_squares: np.ndarray,
    squares: np.ndarray,
) -> Iterator[csr_array]:
    """From blocks of the vectors' products, and the rows' and the columns' squared lengths.

    With weights, Jaccard's measure is Tanimoto's.
    """
    for place, block in products:
        a, b = np.repeat(row_squares[place], np.diff(block.indptr)), squares.take(block.indices)
        scale = np.sqrt(a * b) if params.similarity == "cosine" else a + b - block.data
        block.data /= scale + (params.shrink + 1e-6)
        yield block
