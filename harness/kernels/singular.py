"""The top right singular vectors of a sparse matrix, converged."""

import numpy as np
from scipy.linalg import svd
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

_NULL = 1e-4  # below this share of the largest, a singular value is rounding error
_TOLERANCE = 1e-2  # svds squares it, since it works on the squares of the singular values


def right_singular_vectors(matrix: csr_array, count: int, seed: int) -> np.ndarray:
    """(columns, count), or fewer where the matrix's rank is lower. An empty column gets zeros."""
    used = np.unique(matrix.indices)
    filled = matrix[np.diff(matrix.indptr) > 0][:, used]
    if 2 * count >= min(filled.shape):
        _, values, vectors = svd(filled.toarray(), full_matrices=False)
    else:
        start = np.random.default_rng(seed).standard_normal(min(filled.shape), np.float32)
        _, values, vectors = svds(
            filled, count, tol=_TOLERANCE, v0=start, return_singular_vectors="vh"
        )
    best = np.argsort(-values)[:count]
    best = best[values[best] > _NULL * values.max()]
    found = np.zeros((matrix.shape[1], len(best)), np.float32)
    found[used] = vectors[best].T
    return found


def singular_bytes(rows: int, columns: int, count: int) -> float:
    """Lanczos's basis on the shorter side, and the vectors with their copies on the longer."""
    return 4 * min(count, rows, columns) * (6 * min(rows, columns) + 5 * max(rows, columns))


def singular_cost(rows: int, columns: int, entries: int, count: int) -> float:
    """Rough microseconds an entry: the products with the matrix, and keeping a basis orthogonal."""
    count = min(count, rows, columns)
    return 0.004 * (count + 10) + 0.0018 * count**2 * (rows + columns) / entries
