"""Layers and parameters that the IFDNAMF family shares."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from harness.contract import MiniBatchParams, Rows, Table, draw_weights
from harness.data.schema import Side


class EmbeddingParams(MiniBatchParams):
    dim: PositiveInt = 40
    init_std: PositiveFloat = 0.1  # the paper's variance of 0.01


class TowerParams(EmbeddingParams):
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


def linear(inputs: int, outputs: int, std: float, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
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


class Tower(nn.Module):
    """Eq. 8–9, then the output layer: (..., dim) → logits (...)."""

    def __init__(self, params: TowerParams) -> None:
        super().__init__()
        sizes = [params.dim, *params.widths]
        self.hidden = nn.ModuleList(linear(a, b, params.init_std) for a, b in pairwise(sizes))
        self.output = Projection(sizes[-1], params.init_std)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu()
        return self.output(x)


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
