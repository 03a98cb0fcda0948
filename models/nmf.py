"""AIMF's starting factors (Eq. 2–3): non-negative, by Lee and Seung's multiplicative updates."""

from math import prod

import torch
from torch import Tensor

from harness.kernels.aimf_fused import Sparse, dot_cells, sparse_product

_TINY = 1e-9


def factorise(
    ratings: Sparse, dim: int, iterations: int, observed_only: bool, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """P (users, dim) and Q (items, dim) with PQᵀ near `ratings`, whose unrated cells are 0."""
    user, item, values = ratings.rows, ratings.columns, ratings.values
    size = (values.sum() / (len(user) if observed_only else prod(ratings.shape)) / dim) ** 0.5
    p, q = (
        size * (0.5 + torch.rand(n, dim, generator=generator)).to(values) for n in ratings.shape
    )

    def update(own: Tensor, own_ids: Tensor, other: Tensor, other_ids: Tensor) -> Tensor:
        wanted = sparse_product(values, own_ids, other_ids, other, len(own))
        if not observed_only:
            return own * wanted / (own @ (other.T @ other) + _TINY)
        fitted = dot_cells(own, other, own_ids, other_ids)
        reached = sparse_product(fitted, own_ids, other_ids, other, len(own))
        # A user or item with no rating has nothing to fit, and stays at the average start.
        return torch.where(reached > 0, own * wanted / (reached + _TINY), size)

    for _ in range(iterations):
        p = update(p, user, q, item)
        q = update(q, item, p, user)
    return p, q
