"""LightGCN (He et al., 2020), which samples, starts and penalises as its authors' code does."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import block_array, diags_array
from torch import Tensor, nn
from torch.nn.functional import softplus

from harness.contract import History, PairParams, Range, TorchModel
from harness.data.schema import Schema
from harness.nn import Pairs, SparseMatrix, UserRows


class LightGCNParams(PairParams):
    dim: PositiveInt = 64
    layers: PositiveInt = 3
    l2: NonNegativeFloat = 1e-4
    epochs: PositiveInt = 1000
    patience: PositiveInt | None = 20
    sampling: Literal["rows", "users"] = "users"


class LightGCN(TorchModel):
    feed = "pairs"
    Params = LightGCNParams
    space = {
        "layers": [1, 2, 3, 4],
        "l2": Range(low=1e-5, high=1e-2, log=True),
        "lr": Range(low=1e-3, high=2e-2, log=True),
    }

    def __init__(self, params: LightGCNParams, schema: Schema, train: History) -> None:
        super().__init__(params, schema, train)
        seen, self.first_item = train.matrix(), len(schema.users)
        edges = block_array([[None, seen], [seen.T, None]], format="csr")
        scale = diags_array(edges.sum(axis=1).clip(min=1) ** -0.5)
        self.graph = SparseMatrix(scale @ edges @ scale)
        self.nodes = nn.Embedding(edges.shape[0], params.dim)
        nn.init.normal_(self.nodes.weight, std=0.1)

    @classmethod
    def row_cost(cls, params: LightGCNParams, schema: Schema, interactions: int) -> float:
        edges, nodes = (params.layers - 1) * interactions, len(schema.users) + len(schema.items)
        return 3 + params.dim * (3e-4 * edges + 4e-3 * nodes) / params.batch_size

    def forward(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes' own vectors, and the mean of their layers."""
        layers = self.params.layers
        return self.nodes(nodes), self.graph.series(self.nodes.weight, layers, nodes) / (layers + 1)

    def loss(self, batch: Pairs) -> Tensor:
        items = torch.column_stack([batch.items, batch.negatives])
        own, vectors = self(torch.column_stack([batch.users, self.first_item + items]))
        logits = (vectors[:, :1] * vectors[:, 1:]).sum(-1)
        penalty = own.square().sum() / (2 * len(own))
        return softplus(logits[:, 1:] - logits[:, :1]).mean() + self.params.l2 * penalty

    def encode_items(self) -> Tensor:
        _, self.final = self(torch.arange(len(self.nodes.weight), device=self.nodes.weight.device))
        return self.final[self.first_item :]

    def encode_users(self, batch: UserRows) -> Tensor:
        return self.final[batch.users]
