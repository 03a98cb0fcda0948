"""One half of a round of alternating least squares, by preconditioned conjugate gradients."""

import numpy as np
from scipy.sparse import csr_array

from harness.kernels.jit import inline, jit
from harness.kernels.sparse import parts

_TOLERANCE = 1e-3  # the residual's length, as a share of the right-hand side's
_ANY_ORDER = {"reassoc", "contract"}


@jit(fastmath=_ANY_ORDER)
def _add_products(
    fixed: np.ndarray, seen: np.ndarray, x: np.ndarray, offset: float, total: np.ndarray
) -> None:
    """total += Σ (v·x + offset) v over the rows `seen`. Four rows share each pass over the sums."""
    fours = len(seen) // 4 * 4
    for n in range(0, fours, 4):
        a, b, c, d = seen[n], seen[n + 1], seen[n + 2], seen[n + 3]
        p = q = r = s = offset
        for k in range(len(x)):
            p += fixed[a, k] * x[k]
            q += fixed[b, k] * x[k]
            r += fixed[c, k] * x[k]
            s += fixed[d, k] * x[k]
        for k in range(len(x)):
            total[k] += p * fixed[a, k] + q * fixed[b, k] + r * fixed[c, k] + s * fixed[d, k]
    for a in seen[fours:]:
        p = offset
        for k in range(len(x)):
            p += fixed[a, k] * x[k]
        for k in range(len(x)):
            total[k] += p * fixed[a, k]


@inline
def _dot(a: np.ndarray, weights: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * weights[k] * b[k]
    return total


@jit(fastmath=_ANY_ORDER)
def _solve_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    fixed: np.ndarray,
    spectrum: np.ndarray,
    weight: float,
    penalties: np.ndarray,
    solved: np.ndarray,
) -> None:
    """In a basis where FᵀF is diag(`spectrum`). `gradient` is Ax − b, for the system Ax = b."""
    dim, zero = len(spectrum), np.float32(0)
    work = np.ones((6, dim), np.float32)
    ones, diagonal, inverse, gradient, way, change = (
        work[0], work[1], work[2], work[3], work[4], work[5]
    )  # fmt: skip
    for row in range(len(solved)):
        seen, x = columns[starts[row] : starts[row + 1]], solved[row]
        share = np.float32(len(seen) / len(fixed))  # of FᵀF that Σ vvᵀ is expected to be
        for k in range(dim):
            diagonal[k] = weight * spectrum[k] + penalties[row]
            inverse[k] = np.float32(1) / (diagonal[k] + share * spectrum[k])
            x[k] *= len(seen) > 0
            gradient[k], way[k] = diagonal[k] * x[k], 0
        _add_products(fixed, seen, x, np.float32(-1), gradient)
        before = np.float32(1)
        for _ in range(2 * dim):
            error = _dot(gradient, inverse, gradient)
            if error <= _TOLERANCE**2 * _dot(x, diagonal, x) or error < 1e-30:
                break
            for k in range(dim):
                way[k] = error / before * way[k] - inverse[k] * gradient[k]
                change[k] = diagonal[k] * way[k]
            _add_products(fixed, seen, way, zero, change)
            step, before = error / _dot(way, ones, change), error
            for k in range(dim):
                x[k] += step * way[k]
                gradient[k] += step * change[k]


def least_squares(
    seen: csr_array, fixed: np.ndarray, start: np.ndarray, weight: float, penalties: np.ndarray
) -> np.ndarray:
    """For each row of `seen`, the x with (Σ vvᵀ + weight FᵀF + penalty I) x = Σ v.

    The sums go over the rows v of F, which is `fixed`, that the row has seen. In the basis of
    FᵀF's eigenvectors all but the first sum is diagonal, so a step costs only entries × dim.
    """
    spectrum, basis = np.linalg.eigh(fixed.T @ fixed)
    starts, columns, _ = parts(seen)
    solved, penalties = start @ basis, penalties.astype(np.float32)
    _solve_rows(
        starts, columns, fixed @ basis, spectrum.clip(0), np.float32(weight), penalties, solved
    )
    return solved @ basis.T
