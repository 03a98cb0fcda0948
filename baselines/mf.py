"""Matrix factorisation: a dot product, with user, item and global biases."""

import torch
from torch import Tensor, nn

from harness.data.schema import Schema
from harness.models.layers import EmbeddingParams, IdModel


class MF(IdModel):
    Params = EmbeddingParams
    cost = 0.3

    def __init__(self, params: EmbeddingParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.bias = nn.Parameter(torch.zeros(()))

    def id_tables(self, params: EmbeddingParams) -> dict[str, tuple[int, float]]:
        return {"id": (params.dim, params.init_std), "bias": (1, 0)}

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return (user[..., :-1] * item[..., :-1]).sum(-1) + user[..., -1] + item[..., -1] + self.bias
