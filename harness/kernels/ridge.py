"""The inverse of XᵀX + λI for a sparse X, in one float32 matrix of its size."""

import numpy as np
import torch
from scipy.linalg import lapack
from scipy.sparse import csr_array
from torch import Tensor

from harness.errors import FitError
from harness.kernels.sparse import transposed
from harness.kernels.sparse_dense import Multiplier, strips

_TILE = 256
_PROBES, _MOST_ERROR = 16, 0.03  # columns, and the share by which rounding may move their scores
_TOO_SMALL = "the penalty is too small for XᵀX to be inverted in float32. Raise it"


def gram(x: csr_array, device: torch.device, memory: Tensor | None = None) -> Tensor:
    """The upper triangle of XᵀX or of XXᵀ, whichever is smaller, at the start of `memory`."""
    rows = x if x.shape[0] < x.shape[1] else transposed(x)
    size = rows.shape[0]
    memory = torch.empty(size * size, device=device) if memory is None else memory
    product = memory.view(-1)[: size * size].view(size, size).zero_()
    for part in strips(size):
        columns = torch.from_numpy(rows[part].T.toarray("C")).to(device)
        product[: part.stop, part] = Multiplier(rows[: part.stop], device).times(columns)
    return product


def _invert_with_lapack(matrix: Tensor) -> bool:
    """In place, from the upper triangle. False if the matrix is not positive definite."""
    factor, failed = lapack.spotrf(matrix.numpy().T, lower=True, clean=False, overwrite_a=True)
    if not failed:
        lapack.spotri(factor, lower=True, overwrite_c=True)
        mirror(matrix.numpy())
    return not failed


def _invert_with_torch(matrix: Tensor) -> bool:
    """The same on a GPU, but with copies on the way."""
    failed = torch.empty((), dtype=torch.int32, device=matrix.device)
    torch.linalg.cholesky_ex(matrix.T, out=(matrix.T, failed))
    if not failed:
        matrix.copy_(torch.cholesky_inverse(matrix.T))
    return not failed


def mirror(matrix: np.ndarray) -> None:
    """Copies the upper triangle to the lower, in tiles that stay in the cache."""
    tiles = [slice(start, start + _TILE) for start in range(0, len(matrix), _TILE)]
    for n, rows in enumerate(tiles):
        matrix[rows, rows] = np.triu(matrix[rows, rows]) + np.triu(matrix[rows, rows], 1).T
        for columns in tiles[:n]:
            matrix[rows, columns] = matrix[columns, rows].T


def ridge_inverse(
    x: csr_array, penalty: float, device: torch.device, known_gram: Tensor | None = None
) -> Tensor:
    """(XᵀX + λI)⁻¹. `known_gram` is from `gram`, and is left as it is.

    The time goes with the cube of the matrix that is inverted. So where X has fewer rows than
    columns, it is taken as (I − Xᵀ (XXᵀ + λI)⁻¹ X) / λ, by Woodbury's identity.
    """
    rows, columns = x.shape
    inverse = torch.empty(columns, columns, device=device)
    if known_gram is None:
        small = gram(x, device, inverse)
    else:
        small = inverse.view(-1)[: known_gram.numel()].view_as(known_gram).copy_(known_gram)
    small.diagonal().add_(penalty)
    if not (_invert_with_torch if small.is_cuda else _invert_with_lapack)(small):
        raise FitError(_TOO_SMALL)
    if rows < columns:
        by_column, half = Multiplier(transposed(x), device), inverse[:rows]
        # Rows grow as they are multiplied by X. From the last on, none overwrites an unread one.
        for part in reversed(list(strips(rows))):
            half[part] = by_column.times(small[part].T).T
        for part in strips(columns):
            inverse[:, part] = by_column.times(half[:, part]).div_(-penalty)
        inverse.diagonal().add_(1 / penalty)
    if _rounding_shows(x, penalty, inverse):
        raise FitError(_TOO_SMALL)
    return inverse


def _rounding_shows(x: csr_array, penalty: float, inverse: Tensor) -> bool:
    """In X times a few of the inverse's columns, where X is 0, by a step of refinement."""
    probes = np.unique(np.linspace(0, len(inverse) - 1, _PROBES).astype(int))
    columns = inverse[:, probes].cpu().numpy().astype(float)
    scores = x @ columns
    residual = x.T @ scores + penalty * columns
    residual[probes, np.arange(len(probes))] -= 1
    errors = x @ (inverse @ torch.tensor(residual).to(inverse)).cpu().numpy()
    unseen = x[:, probes].toarray() == 0
    return bool(np.linalg.norm(errors[unseen]) > _MOST_ERROR * np.linalg.norm(scores[unseen]))
