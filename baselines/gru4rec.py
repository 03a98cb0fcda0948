"""GRU4Rec (Hidasi et al., 2016), in the form that comparisons use: a GRU in SASRec's frame."""

from pydantic import PositiveInt
from torch import Tensor, nn

from harness.baselines.next_item import NextItemModel, NextItemParams
from harness.contract import History, Range
from harness.data.schema import Schema
from harness.nn import Linear, Sequences


class GRU4RecParams(NextItemParams):
    expansion: PositiveInt = 2  # the GRU's width, in multiples of dim


class GRU4Rec(NextItemModel):
    Params = GRU4RecParams
    space = {
        "dim": [32, 64, 128],
        "dropout": Range(low=0.05, high=0.6),
        "lr": Range(low=1e-3, high=1e-2, log=True),
    }

    def __init__(self, params: GRU4RecParams, schema: Schema, train: History) -> None:
        super().__init__(params, schema, train)
        self.gru = nn.GRU(params.dim, params.expansion * params.dim)
        self.output = Linear(params.expansion * params.dim, params.dim)
        nn.init.normal_(self.items.weight, std=0.1)

    @classmethod
    def position_cost(cls, params: GRU4RecParams) -> float:
        return 3 + 3e-4 * params.dim**2 * params.expansion * (1 + params.expansion)

    def forward(self, batch: Sequences) -> Tensor:
        # Unscaled, it lingers at popularity's score for so long that early stopping can end it.
        x = self.items(batch.items) * self.params.dim**0.5
        return self.output(batch.recur(self.gru, self.dropout(x)))
