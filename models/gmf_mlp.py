"""GMF+MLP: IFDNAMF without attributes, or GMF with a tower."""

from torch import Tensor

from harness.data.schema import Schema
from harness.models.layers import IdModel, Tower, TowerParams


class GMFMLP(IdModel):
    Params = TowerParams
    cost = 0.37

    def __init__(self, params: TowerParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.head = Tower(params.dim, params)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.head(user * item)
