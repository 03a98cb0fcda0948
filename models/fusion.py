"""The frame of IFDNAMF (Fig. 1). Its variants differ only in how they fuse a side's fields."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from harness.contract import Rows
from harness.data.schema import Schema
from harness.models.layers import FieldEmbeddings, ProductModel, Tower, TowerParams, tower_pair_cost


class IdOnly(nn.Module):
    def forward(self, fields: list[Tensor]) -> Tensor:
        return fields[0]


class FusionModel(ProductModel):
    Params: ClassVar[type[TowerParams]] = TowerParams

    def __init__(self, params: TowerParams, schema: Schema) -> None:
        super().__init__(params, schema)
        self.user_fields = FieldEmbeddings(schema.users, params)
        self.item_fields = FieldEmbeddings(schema.items, params)
        self.user_tables, self.item_tables = self.user_fields.tables, self.item_fields.tables
        self.user_fusion, self.item_fusion = (
            self.fusion(len(side.fields), params) if side.attributes else IdOnly()
            for side in (schema.users, schema.items)
        )
        self.tower = Tower(params.dim, params)

    @abstractmethod
    def fusion(self, fields: int, params: Any) -> nn.Module:
        """A layer from a list of two or more field vectors (batch, dim) to one (batch, dim)."""

    @classmethod
    def notes(cls, schema: Schema) -> list[str]:
        return [
            f"{name} have no attributes, so their id embedding is used as it is"
            for name, side in (("users", schema.users), ("items", schema.items))
            if not side.attributes
        ]

    @classmethod
    def pair_cost(cls, params: TowerParams, schema: Schema, interactions: int) -> float:
        return tower_pair_cost(params.dim, params)

    def encode_user(self, rows: Rows) -> Tensor:
        return self.user_fusion(self.user_fields(rows))

    def encode_item(self, rows: Rows) -> Tensor:
        return self.item_fusion(self.item_fields(rows))

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.tower(self.drop(user * item))  # Eq. 7

    def score_catalogue(self, users: Tensor, items: Tensor) -> Tensor | None:
        return self.tower.of_all_pairs(users, items)
