"""Generalised matrix factorisation (He et al., 2017)."""

from torch import Tensor

from harness.contract import Factors
from harness.contract.base import dot_pair_cost
from harness.data.schema import Schema
from harness.models.layers import IdModel, ProductModel, ProductParams, Projection


class GMF(IdModel, ProductModel):
    Params = ProductParams
    cost = 0.18

    def __init__(self, params: ProductParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.head = Projection(params.dim, params.init_std)

    @classmethod
    def pair_cost(cls, params: ProductParams, schema: Schema, interactions: int) -> float:
        return dot_pair_cost(params.dim)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.head(self.drop(user * item))

    def score_catalogue(self, users: Tensor, items: Tensor) -> Factors:
        return Factors(users * self.head.weight, items)
