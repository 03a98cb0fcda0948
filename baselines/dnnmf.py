"""DNNMF (Behera and Nain, 2022), reconstructed from its abstract."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from harness.contract import MiniBatchParams, Range, Rows
from harness.data.schema import Schema
from harness.models.layers import IdModel, Tower, TowerShape, join


class DNNMFParams(TowerShape, MiniBatchParams):
    dim: PositiveInt = 32
    l2: NonNegativeFloat = 0.3


class DNNMF(IdModel):
    Params = DNNMFParams
    space = IdModel.space | {"l2": Range(low=0.01, high=1, log=True)}
    task = "rating"
    reconstruction = True
    cost = 0.43

    def __init__(self, params: DNNMFParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.tower = Tower(2 * params.dim, params)

    def encode_user(self, rows: Rows) -> Tensor:
        # Non-negative by reflection: a clamp would leave a coordinate at 0 with no gradient.
        return rows["id"].abs()

    def encode_item(self, rows: Rows) -> Tensor:
        return rows["id"].abs()

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.tower(join(user, item))
