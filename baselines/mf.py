"""Matrix factorisation: a dot product, with user, item and global biases."""

import torch
from torch import Tensor, nn

from harness.contract import Factors
from harness.contract.base import dot_pair_cost
from harness.data.schema import Schema
from harness.models.layers import EmbeddingParams, IdModel


class MF(IdModel):
    Params = EmbeddingParams
    cost = 0.3

    def __init__(self, params: EmbeddingParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.bias = nn.Parameter(torch.zeros(()))

    @classmethod
    def pair_cost(cls, params: EmbeddingParams, schema: Schema, interactions: int) -> float:
        return dot_pair_cost(params.dim)

    def id_tables(self, params: EmbeddingParams) -> dict[str, tuple[int, float]]:
        return {"id": (params.dim, params.init_std), "bias": (1, 0)}

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        # The gradient of a split is far cheaper than that of two slices.
        (p, of_user), (q, of_item) = (x.split(x.shape[-1] - 1, dim=-1) for x in (user, item))
        return (p * q).sum(-1) + of_user.squeeze(-1) + of_item.squeeze(-1) + self.bias

    def score_catalogue(self, users: Tensor, items: Tensor) -> Factors:
        """Of the biases, only the item's changes a user's order."""
        return Factors(nn.functional.pad(users[:, :-1], (0, 1), value=1), items)
