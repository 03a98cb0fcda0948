"""The product of a fixed sparse matrix, such as a graph's, with dense vectors."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, sparray
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag


class _Rows(nn.Module):
    """A matrix by rows. `embedding_bag` is torch's fastest sparse product, on any device."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    def __init__(self, matrix: csr_array) -> None:
        super().__init__()
        parts = matrix.indices, matrix.indptr.astype(matrix.indices.dtype), matrix.data
        for name, part in zip(("columns", "starts", "values"), parts, strict=True):
            self.register_buffer(name, torch.from_numpy(part), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return embedding_bag(
            self.columns,
            x.detach().contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.values.to(x.dtype),
            include_last_offset=True,
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: _Rows, transposed: _Rows) -> Tensor:
        ctx.transposed = transposed
        return matrix(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(gradient), None, None


class SparseMatrix(nn.Module):
    """A SciPy matrix that moves to a device with its model, and is no part of the saved state."""

    def __init__(self, matrix: sparray) -> None:
        super().__init__()
        self.matrix = csr_array(matrix, dtype=np.float32, copy=True)
        self.whole, self.transposed = _Rows(self.matrix), _Rows(self.matrix.T.tocsr())

    def forward(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """`matrix @ x`, or `(matrix @ x)[rows]`, for which a CPU computes only those rows."""
        if rows is None or not x.is_cpu:
            product = _Product.apply(x, self.whole, self.transposed)
            return product if rows is None else product[rows]
        distinct, places = np.unique(rows.numpy(), return_inverse=True)
        part = self.matrix[distinct]
        product = _Product.apply(x, _Rows(part), _Rows(part.T.tocsr()))
        return nn.functional.embedding(torch.from_numpy(places.reshape(rows.shape)), product)

    def __matmul__(self, x: Tensor) -> Tensor:
        return self(x)
