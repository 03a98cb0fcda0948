"""The product of a fixed sparse matrix, such as a graph's, with dense vectors."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, sparray
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding, embedding_bag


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


class _Series(torch.autograd.Function):
    """By Horner's rule. The gradient is the transpose's series, which adds only a batch's rows."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, matrix: "SparseMatrix", power: int, rows: Tensor, *cut: _Rows
    ) -> Tensor:
        ctx.rows, ctx.steps, inner = rows, [cut[1], *[matrix.transposed] * (power - 1)], x
        for _ in range(power - 1):
            inner = matrix.whole(inner).add_(x)
        return cut[0](inner).add_(x[rows])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inner = gradient
        for step in ctx.steps:
            inner = step(inner).index_add_(0, ctx.rows, gradient)
        return inner, *[None] * 5


class SparseMatrix(nn.Module):
    """A SciPy matrix that moves to a device with its model, and is no part of the saved state."""

    def __init__(self, matrix: sparray) -> None:
        super().__init__()
        self.matrix = csr_array(matrix, dtype=np.float32, copy=True)
        self.whole, turned = _Rows(self.matrix), self.matrix.T.tocsr()
        symmetric = turned.shape == self.matrix.shape and not (turned != self.matrix).nnz
        self.transposed = self.whole if symmetric else _Rows(turned)

    def forward(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """`matrix @ x`, or `(matrix @ x)[rows]`, for which a CPU computes only those rows."""
        if rows is None:
            return _Product.apply(x, self.whole, self.transposed)
        places, _, *cut = self._cut(rows)
        return embedding(places, _Product.apply(x, *cut))

    def series(self, x: Tensor, power: int, rows: Tensor) -> Tensor:
        """`(x + A @ x + ... + A ** power @ x)[rows]`, for this square matrix A."""
        if not power:
            return embedding(rows, x)
        places, *cut = self._cut(rows)
        return embedding(places, _Series.apply(x, self, power, *cut))

    def __matmul__(self, x: Tensor) -> Tensor:
        return self(x)

    def _cut(self, rows: Tensor) -> tuple[Tensor, Tensor, _Rows, _Rows]:
        """Where `rows` lie among those to compute, those, and their matrix with its transpose."""
        if not rows.is_cpu:
            every = torch.arange(self.matrix.shape[0], device=rows.device)
            return rows, every, self.whole, self.transposed
        distinct, places = rows.unique(return_inverse=True)
        part = self.matrix[distinct.numpy()]
        return places, distinct, _Rows(part), _Rows(part.T.tocsr())
