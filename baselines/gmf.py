"""Generalised matrix factorisation (He et al., 2017)."""

from typing import Any, ClassVar

from torch import Tensor, nn

from harness.contract import Rows, StackedModel, Table
from harness.data.schema import Schema
from harness.models.layers import EmbeddingParams, Projection


class GMF(StackedModel):
    Params: ClassVar[type[EmbeddingParams]] = EmbeddingParams
    cost = 0.3

    def __init__(self, params: EmbeddingParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.user_tables = {"id": Table(schema.users.id, params.dim, params.init_std)}
        self.item_tables = {"id": Table(schema.items.id, params.dim, params.init_std)}
        self.head = self.make_head(params)

    def make_head(self, params: Any) -> nn.Module:
        """The layer from the product of the two embeddings to a logit."""
        return Projection(params.dim, params.init_std)

    def encode_user(self, rows: Rows) -> Tensor:
        return rows["id"]

    def encode_item(self, rows: Rows) -> Tensor:
        return rows["id"]

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.head(user * item)
