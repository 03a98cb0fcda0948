"""Mult-VAE (Liang et al., 2018): a variational autoencoder with a multinomial likelihood."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from harness.config.section import as_list
from harness.contract import History, LoopParams, Range, TorchModel
from harness.data.schema import Schema
from harness.nn import Dropout, Linear, UserRows


class MultVAEParams(LoopParams):
    hidden: Annotated[list[PositiveInt], Field(min_length=1), BeforeValidator(as_list)] = [600]
    dim: PositiveInt = 200
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    kl_weight: NonNegativeFloat = 0.2
    anneal_steps: PositiveInt = 200_000  # the KL term's weight is step / this, up to kl_weight
    batch_size: PositiveInt = 500
    patience: PositiveInt | None = 20
    precision: Literal["float32", "bfloat16"] = "float32"  # of the softmax


def tanh_layers(*widths: int) -> nn.Sequential:
    layers = [Linear(*pair) for pair in pairwise(widths)]
    return nn.Sequential(*(part for layer in layers for part in (nn.Tanh(), layer)))


class MultVAE(TorchModel):
    feed = "rows"
    Params = MultVAEParams
    space = {
        "dim": Range(low=32, high=256, log=True),
        "dropout": Range(low=0.1, high=0.8),
        "anneal_steps": Range(low=200, high=200_000, log=True),
        "lr": Range(low=3e-4, high=3e-3, log=True),
    }

    def __init__(self, params: MultVAEParams, schema: Schema, train: History) -> None:
        super().__init__(params, schema, train)
        items, outer = len(schema.items), params.hidden[0]
        self.dropout, self.steps = Dropout(params.dropout), 0
        self.read = nn.EmbeddingBag(items, outer, mode="sum")
        self.bias = nn.Parameter(torch.zeros(outer))
        self.encode = tanh_layers(*params.hidden, 2 * params.dim)
        self.decode = tanh_layers(params.dim, *params.hidden[::-1])[1:]
        self.items = nn.Parameter(torch.zeros(items, outer + 1))  # the last column is a bias
        for weights in self.parameters():
            (nn.init.xavier_normal_ if weights.ndim == 2 else nn.init.zeros_)(weights)

    @classmethod
    def row_cost(cls, params: MultVAEParams, schema: Schema, interactions: int) -> float:
        cells = params.hidden[0] * (len(schema.items) + 3 * params.dim) * len(schema.users)
        return 0.15 + (3.5e-5 + 5e-3 / params.batch_size) * cells / interactions

    @classmethod
    def pair_cost(cls, params: MultVAEParams, schema: Schema, interactions: int) -> float:
        return 2.2e-5 * params.hidden[0]

    @classmethod
    def memory(cls, params: MultVAEParams, schema: Schema, interactions: int) -> float:
        return 4 * len(schema.items) * 16 * params.hidden[0] + 128 * interactions

    def posterior(self, batch: UserRows) -> list[Tensor]:
        """The mean and the log-variance, from a user's row scaled to length 1."""
        row = self.dropout(batch.lengths[batch.owners] ** -0.5)
        kept = row.nonzero()[:, 0]  # so that the dropped items' weights are not even read
        starts = torch.searchsorted(kept, batch.starts)
        hidden = self.read(batch.items[kept], starts, row[kept]) + self.bias
        return list(self.encode(hidden).chunk(2, dim=1))

    def forward(self, z: Tensor) -> Tensor:
        return pad(self.decode(z).tanh(), (0, 1), value=1)

    def loss(self, batch: UserRows) -> Tensor:
        (mean, log_variance), params = self.posterior(batch), self.params
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        self.steps += 1
        errors = batch.softmax_loss(self(z), self.items, getattr(torch, params.precision))
        return errors + min(params.kl_weight, self.steps / params.anneal_steps) * kl

    def encode_users(self, batch: UserRows) -> Tensor:
        return self(self.posterior(batch)[0])

    def encode_items(self) -> Tensor:
        return self.items
