"""IFDNAMF: information fusion-based deep neural attentive matrix factorisation."""

from itertools import combinations

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from harness.contract import Rows
from harness.models.fusion import FusionModel
from harness.models.layers import AttentionWeights, TowerParams


class IFDNAMFParams(TowerParams):
    attention_dim: PositiveInt = 16


class PairAttention(nn.Module):
    """Pools the products of all unordered pairs of fields, weighted by an attention net."""

    def __init__(self, params: IFDNAMFParams) -> None:
        super().__init__()
        self.weigh = AttentionWeights(params.dim, params.attention_dim, params.init_std)

    def attend(self, fields: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The crosses (pairs, batch, dim) and their weights (pairs, batch)."""
        crosses = torch.stack([a * b for a, b in combinations(fields, 2)])  # Eq. 1–2
        return crosses, self.weigh(crosses)  # Eq. 3–4

    def forward(self, fields: list[Tensor]) -> Tensor:
        crosses, weights = self.attend(fields)
        return (weights.unsqueeze(-1) * crosses).sum(0)  # Eq. 5–6


class IFDNAMF(FusionModel):
    Params = IFDNAMFParams
    cost = 1.1

    def fusion(self, fields: int, params: IFDNAMFParams) -> nn.Module:
        return PairAttention(params)

    def diagnostics(self, users: Rows, items: Rows) -> dict[str, Tensor]:
        """The mean attention weight of each pair of fields."""
        found = {}
        for side, rows, fields, fusion in (
            ("user", users, self.user_fields, self.user_fusion),
            ("item", items, self.item_fields, self.item_fusion),
        ):
            if isinstance(fusion, PairAttention):
                _, weights = fusion.attend(fields(rows))
                for (a, b), weight in zip(combinations(fields.tables, 2), weights, strict=True):
                    found[f"attention/{side}/{a} × {b}"] = weight.mean()
        return found
