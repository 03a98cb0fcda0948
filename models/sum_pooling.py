"""Sum pooling: IFDNAMF with the same weight on every pair of fields."""

from math import comb
from typing import Literal

from torch import Tensor, nn

from harness.models.fusion import FusionModel
from harness.models.layers import TowerParams


class SumPoolingParams(TowerParams):
    pooling: Literal["sum", "mean"] = "sum"  # attention weights sum to 1; so do those of `mean`


class PairSum(nn.Module):
    """Σ_{a<b} e_a ⊙ e_b in linear time: each field meets the sum of those before it.

    That equals ½((Σe)² − Σe²), without the cancellation.
    """

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, fields: list[Tensor]) -> Tensor:
        pooled, before = fields[0] * fields[1], fields[0] + fields[1]
        for field in fields[2:]:
            pooled, before = pooled + before * field, before + field
        return pooled * self.weight


class SumPooling(FusionModel):
    Params = SumPoolingParams
    cost = 0.75

    def fusion(self, fields: int, params: SumPoolingParams) -> nn.Module:
        return PairSum(1 / comb(fields, 2) if params.pooling == "mean" else 1.0)
