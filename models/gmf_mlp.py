"""GMF+MLP: IFDNAMF without attributes, or GMF with a tower."""

from torch import Tensor

from harness.data.schema import Schema
from harness.models.layers import IdModel, ProductModel, Tower, TowerParams, tower_pair_cost


class GMFMLP(IdModel, ProductModel):
    Params = TowerParams
    cost = 0.37

    def __init__(self, params: TowerParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.head = Tower(params.dim, params)

    @classmethod
    def pair_cost(cls, params: TowerParams, schema: Schema, interactions: int) -> float:
        return tower_pair_cost(params.dim, params)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.head(self.drop(user * item))

    def score_catalogue(self, users: Tensor, items: Tensor) -> Tensor | None:
        return self.head.of_all_pairs(users, items)
