"""Concat: a side's field embeddings joined, then one linear layer."""

import torch
from torch import Tensor, nn

from harness.models.fusion import FusionModel
from harness.models.layers import TowerParams, linear


class Join(nn.Module):
    def __init__(self, fields: int, params: TowerParams) -> None:
        super().__init__()
        self.mix = linear(fields * params.dim, params.dim, params.init_std)

    def forward(self, fields: list[Tensor]) -> Tensor:
        return self.mix(torch.cat(fields, dim=-1))


class Concat(FusionModel):
    cost = 1.1

    def fusion(self, fields: int, params: TowerParams) -> nn.Module:
        return Join(fields, params)
