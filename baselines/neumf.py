"""NeuMF (He et al., 2017): GMF beside an MLP, each with its own tables. It is not pre-trained."""

from torch import Tensor

from harness.data.schema import Schema
from harness.models.layers import (
    IdModel,
    ProductModel,
    Projection,
    Tower,
    TowerParams,
    join,
    tower_pair_cost,
)


class NeuMF(IdModel, ProductModel):
    Params = TowerParams
    cost = 0.6

    def __init__(self, params: TowerParams, schema: Schema) -> None:
        super().__init__(params, schema)
        # One output layer over both branches, joined, is the sum of these two.
        self.gmf = Projection(params.dim, params.init_std, bias=False)
        self.mlp = Tower(2 * params.dim, params)

    @classmethod
    def pair_cost(cls, params: TowerParams, schema: Schema, interactions: int) -> float:
        return tower_pair_cost(1, params)

    def id_tables(self, params: TowerParams) -> dict[str, tuple[int, float]]:
        return dict.fromkeys(["gmf", "mlp"], (params.dim, params.init_std))

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        (p_gmf, p_mlp), (q_gmf, q_mlp) = user.chunk(2, dim=-1), item.chunk(2, dim=-1)
        return self.gmf(self.drop(p_gmf * q_gmf)) + self.mlp(join(p_mlp, q_mlp))

    def score_catalogue(self, users: Tensor, items: Tensor) -> Tensor | None:
        (p_gmf, p_mlp), (q_gmf, q_mlp) = users.chunk(2, dim=-1), items.chunk(2, dim=-1)
        scores = self.mlp.of_all_pairs(p_mlp, q_mlp, joined=True)
        return scores if scores is None else scores.addmm_(p_gmf * self.gmf.weight, q_gmf.T)
