"""What ItemKNN and UserKNN share: the weighting of X, and the similarity of two vectors.

The definitions are those of Ferrari Dacrema et al., 2021.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from harness.contract import Params, Range, Space
from harness.kernels.sparse import product_blocks, rows_of, scaled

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


def weighted(seen: csr_array, item_counts: np.ndarray, weighting: str) -> csr_array:
    """Users' rows of X. The items are the documents, and their users are the words."""
    if weighting == "none":
        return seen
    known = item_counts[item_counts > 0]
    idf = np.log(len(known) / (1 + np.diff(seen.indptr))).clip(0)
    tf = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * item_counts / known.mean()))
    return scaled(seen, idf, tf if weighting == "bm25" else None)


def squared_lengths(rows: csr_array) -> np.ndarray:
    return np.bincount(rows_of(rows), rows.data**2, rows.shape[0]).astype(np.float32)


def similarities(
    params: KNNParams, rows: csr_array, columns: csr_array, squares: np.ndarray, own: np.ndarray
) -> Iterator[csr_array]:
    """Of each of `rows` to each of `columns` but its `own`, in blocks.

    `squares` are the columns' squared lengths. With weights, Jaccard's measure is Tanimoto's.
    """
    row_squares = squared_lengths(rows)
    for place, block in product_blocks(rows, columns, own):
        a, b = np.repeat(row_squares[place], np.diff(block.indptr)), squares.take(block.indices)
        scale = np.sqrt(a * b) if params.similarity == "cosine" else a + b - block.data
        block.data /= scale + (params.shrink + 1e-6)
        yield block
