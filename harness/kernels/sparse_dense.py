"""Products of a sparse matrix with a dense one, on any device."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from harness.kernels.sparse import dense_product

_LANES = 64


def strips(size: int) -> Iterator[slice]:
    """Of a dense matrix's columns: so few that they stay in the cache for a whole product."""
    return (slice(start, start + _LANES) for start in range(0, size, _LANES))


class Multiplier:
    def __init__(self, matrix: csr_array, device: torch.device | str = "cpu") -> None:
        self._columns, self._starts, self._values = (
            torch.as_tensor(part, device=device)
            for part in (matrix.indices, matrix.indptr[:-1], matrix.data)
        )

    def times(self, dense: Tensor) -> Tensor:
        """matrix × dense."""
        weights, dense = self._values, dense.contiguous()
        return embedding_bag(
            self._columns, dense, self._starts, mode="sum", per_sample_weights=weights
        )


def add_there_and_back(left: csr_array, matrix: csr_array, total: np.ndarray) -> None:
    """total += left × matrix × matrixᵀ."""
    back = Multiplier(matrix)
    for rows in strips(len(total)):
        there = torch.from_numpy(dense_product(left[rows], matrix))
        total[rows] += back.times(there.T).T.contiguous().numpy()
