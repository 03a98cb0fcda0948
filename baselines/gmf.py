"""Generalised matrix factorisation (He et al., 2017)."""

from torch import Tensor

from harness.data.schema import Schema
from harness.models.layers import EmbeddingParams, IdModel, Projection


class GMF(IdModel):
    Params = EmbeddingParams
    cost = 0.18

    def __init__(self, params: EmbeddingParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.head = Projection(params.dim, params.init_std)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.head(user * item)
