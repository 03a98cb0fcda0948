"""A model of sequences, with its own loss. The harness batches, trains, stops and tunes it."""

import torch
from torch.nn.functional import normalize

from harness.contract import Range, SequenceParams, TorchModel
from harness.nn import Dropout, Linear


class Glance(TorchModel):
    """The latest item plus one look back, matched to the next item by their cosine."""

    feed = "sequences"
    space = {"lr": Range(low=1e-3, high=3e-2, log=True), "temperature": Range(low=0.05, high=0.3)}

    class Params(SequenceParams):
        dim: int = 64
        temperature: float = 0.1
        lr: float = 0.005

    def __init__(self, params, schema, train):
        super().__init__(params, schema, train)
        self.items = torch.nn.Embedding(len(schema.items), params.dim)
        self.positions = torch.nn.Embedding(params.length, params.dim)
        self.project, self.dropout = Linear(params.dim, 3 * params.dim), Dropout(0.2)
        for table in self.items, self.positions:
            torch.nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch):  # (rows, dim): a vector for each position of each sequence
        x = self.dropout(self.items(batch.items) + self.positions(batch.positions))
        return normalize(x + batch.attend(self.project(x)))

    def loss(self, batch):
        states, items = self(batch) / self.params.temperature, self.encode_items()
        positive = (states * items[batch.targets]).sum(1)
        others = (states @ items[batch.random_items(256)].T).logsumexp(1)
        return torch.nn.functional.softplus(others - positive).mean()

    def encode_users(self, batch):
        return self(batch)[batch.last]

    def encode_items(self):
        return normalize(self.items.weight)
