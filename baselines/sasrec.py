"""SASRec (Kang and McAuley, 2018), with the full softmax of Klenitskiy and Vasilev (2023)."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from harness.baselines.next_item import NextItemModel, NextItemParams
from harness.contract import History, Range
from harness.data.schema import Schema
from harness.nn import Dropout, Linear, Sequences


class SASRecParams(NextItemParams):
    layers: PositiveInt = 2
    heads: PositiveInt = 1
    expansion: PositiveInt = 1  # the feed-forward width, in multiples of dim
    length: PositiveInt = 200
    windows: Literal["last", "all"] = "last"

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")
        return self


class Block(nn.Module):
    """x + Dropout(g(LayerNorm(x))), with self-attention and then a feed-forward network as g."""

    def __init__(self, params: SASRecParams) -> None:
        super().__init__()
        dim, wide, self.params = params.dim, params.expansion * params.dim, params
        self.project = nn.Sequential(nn.LayerNorm(dim), Linear(dim, 3 * dim))
        self.merge = nn.Sequential(Linear(dim, dim), Dropout(params.dropout))
        self.widen = nn.Sequential(nn.LayerNorm(dim), Linear(dim, wide), nn.ReLU())
        self.narrow = nn.Sequential(Linear(wide, dim), Dropout(params.dropout))

    def forward(self, x: Tensor, batch: Sequences) -> Tensor:
        dropout = self.params.dropout * self.training
        x = x + self.merge(batch.attend(self.project(x), self.params.heads, dropout))
        return x + self.narrow(self.widen(x))


class SASRec(NextItemModel):
    Params = SASRecParams
    space = {
        "dim": [32, 64, 128],
        "heads": [1, 2],
        "dropout": Range(low=0.05, high=0.6),
        "lr": Range(low=5e-4, high=5e-3, log=True),
    }

    def __init__(self, params: SASRecParams, schema: Schema, train: History) -> None:
        super().__init__(params, schema, train)
        self.positions = nn.Embedding(params.length, params.dim)
        self.blocks = nn.ModuleList(Block(params) for _ in range(params.layers))
        self.norm = nn.LayerNorm(params.dim)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    @classmethod
    def position_cost(cls, params: SASRecParams) -> float:
        return params.layers * (1 + 1e-4 * params.dim**2 * (4 + 2 * params.expansion))

    def forward(self, batch: Sequences) -> Tensor:
        x = self.items(batch.items) * self.params.dim**0.5 + self.positions(batch.positions)
        x = self.dropout(x)
        for block in self.blocks:
            x = block(x, batch)
        return self.norm(x)
