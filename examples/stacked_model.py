"""A PyTorch scorer. The engine stacks it, compiles it, stops it early and refits it."""

from torch import Tensor, nn

from harness.contract import RankingParams, Rows, StackedModel, Table
from harness.data.schema import Schema


class Distance(StackedModel):
    """Users like the items that lie near them."""

    class Params(RankingParams):
        dim: int = 32
        dropout: float = 0.1

    def __init__(self, params: Params, schema: Schema) -> None:
        super().__init__(params, schema)
        self.user_tables = {"id": Table(schema.users.id, params.dim, std=0.1)}
        self.item_tables = {"id": Table(schema.items.id, params.dim, std=0.1)}
        self.dropout = nn.Dropout(params.dropout)
        self.output = nn.Linear(params.dim, 1)
        nn.init.constant_(self.output.weight, -1)

    def encode_user(self, rows: Rows) -> Tensor:
        return rows["id"]

    def encode_item(self, rows: Rows) -> Tensor:
        return rows["id"]

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.dropout((user - item).square())).squeeze(-1)
