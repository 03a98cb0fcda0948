"""Layers and parameters that the neural models share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from harness.contract import (
    FitDropout,
    Params,
    Range,
    RankingParams,
    Rows,
    StackedModel,
    Table,
    draw_weights,
)
from harness.data.schema import Schema, Side
from harness.kernels.towers import score_pairs


class EmbeddingParams(RankingParams):
    dim: PositiveInt = 40
    init_std: PositiveFloat = 0.1  # the paper's variance of 0.01


class ProductParams(EmbeddingParams):
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0  # of the product of the two vectors


class TowerShape(Params):
    init_std: PositiveFloat = 0.1
    depth: PositiveInt = 3
    width: PositiveInt = 64
    tower: Literal["halving", "constant"] = "halving"

    @property
    def widths(self) -> list[int]:
        return [self.width >> (n if self.tower == "halving" else 0) for n in range(self.depth)]

    @model_validator(mode="after")
    def _last_layer_has_units(self) -> Self:
        if self.widths[-1] == 0:
            raise ValueError(
                f"a width of {self.width} cannot be halved over {self.depth} layers. "
                "Raise width, or set tower: constant"
            )
        return self


class TowerParams(TowerShape, ProductParams):
    pass


def linear(
    inputs: int, outputs: int, std: float, bias: bool = True, kind: type[nn.Linear] = nn.Linear
) -> nn.Linear:
    layer = kind(inputs, outputs, bias)
    draw_weights(layer.weight, std)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Projection(nn.Module):
    """hᵀx + b: (..., inputs) → (...). As a sum it fuses with its neighbours; a matmul would not."""

    def __init__(self, inputs: int, std: float, bias: bool = True) -> None:
        super().__init__()
        layer = linear(inputs, 1, std, bias)
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        total = (x * self.weight[0]).sum(-1)
        return total if self.bias is None else total + self.bias[0]


class ReluLayers(nn.ModuleList):
    """(..., sizes[0]) → (..., sizes[-1]), with a ReLU after every layer."""

    def __init__(self, sizes: Sequence[int], std: float, kind: type[nn.Linear] = nn.Linear) -> None:
        super().__init__(linear(a, b, std, kind=kind) for a, b in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = layer(x).relu()
        return x


class Tower(nn.Module):
    """IFDNAMF's Eq. 8–9, then the output layer: (..., inputs) → (...)."""

    def __init__(self, inputs: int, shape: TowerShape) -> None:
        super().__init__()
        self.hidden = ReluLayers([inputs, *shape.widths], shape.init_std)
        self.output = Projection(shape.widths[-1], shape.init_std)
        # Most targets are 0, so the first steps switch off for good each unit that raises the
        # logit. With free signs, that is all of 8 units once in 256 fits. So the signs alternate.
        with torch.no_grad():
            self.output.weight.abs_()[:, ::2].neg_()

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.hidden(x))

    def of_all_pairs(self, users: Tensor, items: Tensor, joined: bool = False) -> Tensor | None:
        """Its outputs (users, items) for p ⊙ q, or else for [p; q], where a kernel gives them."""
        if not users.is_cpu or users.dtype != torch.float32:
            return None
        layers = [(layer.weight, layer.bias) for layer in (*self.hidden, self.output)]
        if joined:  # the first layer is a user's part plus an item's
            weights, bias = layers.pop(0)
            of_users, of_items = weights.chunk(2, dim=1)
            users, items = users @ of_users.T + bias, items @ of_items.T
        return score_pairs(users, items, layers, added=joined)


class AttentionWeights(nn.Module):
    """softmax(hᵀ ReLU(Wx + b)) over the first axis: (options, ..., dim) → (options, ...)."""

    def __init__(self, dim: int, attention_dim: int, std: float) -> None:
        super().__init__()
        self.hidden = linear(dim, attention_dim, std)  # W, b
        self.output = Projection(attention_dim, std, bias=False)  # h

    def forward(self, options: Tensor) -> Tensor:
        return self.output(self.hidden(options).relu()).softmax(0)


def join(user: Tensor, item: Tensor) -> Tensor:
    """[p; q], for vectors of one width whose leading axes broadcast."""
    return torch.cat(torch.broadcast_tensors(user, item), dim=-1)


class FieldEmbeddings(nn.Module):
    """A vector (batch, dim) for each field of a side. Text goes through a learned linear map."""

    def __init__(self, side: Side, params: EmbeddingParams) -> None:
        super().__init__()
        dim, std = params.dim, params.init_std
        self.tables = {field.name: Table(field, dim, std) for field in side.fields}
        self.maps = nn.ModuleList(
            linear(field.size, dim, std, bias=False) if field.kind == "text" else nn.Identity()
            for field in side.fields
        )

    def forward(self, rows: Rows) -> list[Tensor]:
        return [to_dim(rows[name]) for name, to_dim in zip(self.tables, self.maps, strict=True)]


def tower_pair_cost(inputs: int, shape: TowerShape) -> float:
    """The microseconds that `Tower.of_all_pairs` takes for a pair."""
    return 0.004 + 9e-6 * sum(a * b for a, b in pairwise([inputs, *shape.widths]))


class ProductModel(StackedModel):
    """A model whose score is a head on the product of its two vectors, with dropout between."""

    per_fit = StackedModel.per_fit | {"dropout"}
    space = StackedModel.space | {"dropout": Range(low=0, high=0.5)}
    # A product of small embeddings has next to no gradient, so from the start a penalty would pull
    # them all to 0, where they stay. Once the head has grown, the same penalty only regularises.
    l2_delay = 1000

    def __init__(self, params: Any, schema: Schema) -> None:
        super().__init__(params, schema)
        self.drop = FitDropout(params.dropout)


class IdModel(StackedModel):
    """A model whose vectors are its ids' embeddings, joined if there are several tables."""

    def __init__(self, params: Any, schema: Schema) -> None:
        super().__init__(params, schema)
        for name, (width, std) in self.id_tables(params).items():
            self.user_tables[name] = Table(schema.users.id, width, std)
            self.item_tables[name] = Table(schema.items.id, width, std)

    def id_tables(self, params: Any) -> dict[str, tuple[int, float]]:
        """The width and the initial σ of each table that a side has."""
        return {"id": (params.dim, params.init_std)}

    def encode_user(self, rows: Rows) -> Tensor:
        parts = [rows[name] for name in self.user_tables]
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]

    def encode_item(self, rows: Rows) -> Tensor:
        return self.encode_user(rows)
