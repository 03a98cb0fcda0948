"""What models of the next item share: every position trains at once, against tied embeddings."""

from abc import abstractmethod
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from harness.contract import History, SequenceParams, TorchModel
from harness.data.schema import Schema
from harness.nn import Dropout, Sequences


class NextItemParams(SequenceParams):
    dim: PositiveInt = 64
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    loss: Literal["softmax", "sampled_softmax", "bce"] = "softmax"
    negatives: PositiveInt | None = None  # None: 1 a position for bce, 256 a batch if sampled
    precision: Literal["float32", "bfloat16"] = "float32"  # of the full softmax


class NextItemModel(TorchModel):
    feed = "sequences"
    Params = NextItemParams

    def __init__(self, params: NextItemParams, schema: Schema, train: History) -> None:
        super().__init__(params, schema, train)
        self.items = nn.Embedding(len(schema.items), params.dim)
        self.dropout = Dropout(params.dropout)

    @abstractmethod
    def forward(self, batch: Sequences) -> Tensor:
        """A state (rows, dim) for each row, from that row and the earlier ones."""

    def loss(self, batch: Sequences) -> Tensor:
        states, params = self(batch), self.params
        if params.loss == "softmax":
            return batch.softmax_loss(states, self.items.weight, getattr(torch, params.precision))
        if params.loss == "bce":
            items = torch.column_stack([batch.targets, batch.negatives(params.negatives or 1)])
            logits = (states[:, None] * self.items(items)).sum(-1)
            return (softplus(-logits[:, 0]) + softplus(logits[:, 1:]).sum(-1)).mean()
        shared = batch.random_items(params.negatives or 256)
        positive = (states * self.items(batch.targets)).sum(-1, keepdim=True)
        others = (states @ self.items(shared).T).where(shared != batch.targets[:, None], -torch.inf)
        return -torch.cat([positive, others], 1).log_softmax(1)[:, 0].mean()

    def encode_users(self, batch: Sequences) -> Tensor:
        return self(batch)[batch.last]

    def encode_items(self) -> Tensor:
        return self.items.weight
