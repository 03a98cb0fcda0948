"""The ordinary way to train these models: one at a time, eager, with `nn.Embedding` and Adam.

The tests hold the engine to this loop's weights, and the benchmarks to its speed.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    logsigmoid,
    mse_loss,
    pad,
)

from harness.contract import Table
from harness.data.schema import PADDING
from harness.engine.layout import Layout, Weights
from harness.engine.trained import Trained


class Lookup(nn.Module):
    """One field of a batch of users or items."""

    def __init__(self, table: Table, rows: Tensor | None, like: Tensor) -> None:
        super().__init__()
        self.kind = table.field.kind
        values = torch.tensor(table.field.values, device=like.device)
        self.values = values.to(like) if rows is None else values.long()
        if rows is not None:
            self.embedding = nn.Embedding.from_pretrained(rows.clone(), freeze=False)

    def forward(self, ids: Tensor) -> Tensor:
        values = self.values[ids]
        if self.kind == "text":
            return values
        if self.kind == "categorical":
            return self.embedding(values[:, 0])
        used = (values != PADDING).unsqueeze(-1)
        return (self.embedding(values.clamp(min=0)) * used).sum(1) / used.sum(1)


class PlainLoop:
    def __init__(
        self, layout: Layout, start: Weights, epsilon: float = 1e-8, fused: bool = False
    ) -> None:
        self.layout = layout
        self.model = layout.model(layout.params, layout.schema)
        self.model.to(layout.like.device, layout.like.dtype)
        self.model.train(layout.dropping)  # dropout at a rate of 0 must not slow it
        nn.utils.vector_to_parameters(start.dense.clone(), self.model.parameters())
        rows = {}
        for bank, matrix in zip(layout.banks, start.banks, strict=True):
            parts = matrix.split([table.field.size for table in bank.tables.values()])
            rows |= {(bank.side, name): part for name, part in zip(bank.tables, parts, strict=True)}
        self.sides = [
            {
                name: Lookup(table, rows.get((side, name)), layout.like)
                for name, table in own.items()
            }
            for side, own in enumerate([self.model.user_tables, self.model.item_tables])
        ]
        modules = nn.ModuleList([self.model, *(m for side in self.sides for m in side.values())])
        self.optimiser = torch.optim.Adam(  # False would also turn off torch's default on a GPU
            modules.parameters(), layout.params.lr, eps=epsilon, fused=fused or None
        )

    def step(self, user: Tensor, item: Tensor, target: Tensor) -> Tensor:
        """For a loss over lists, `item` is (1 + negatives, batch), with the positives first."""
        rows = [
            {name: lookup(ids) for name, lookup in side.items()}
            for side, ids in zip(self.sides, (user, item.flatten()), strict=True)
        ]
        if item.ndim == 1:
            criterion = binary_cross_entropy_with_logits if self.layout.ranks else mse_loss
            loss = criterion(self.model(*rows), target)
        else:
            repeated = {name: part.repeat(len(item), 1) for name, part in rows[0].items()}
            logits = self.model(repeated, rows[1]).view(item.shape)
            if self.layout.loss == "bpr":
                loss = -logsigmoid(logits[0] - logits[1:]).mean()
            else:
                loss = cross_entropy(logits.T, torch.zeros_like(user).long())
        if l2 := self.layout.params.l2:
            learned = [rows[bank.side][name] for bank in self.layout.banks for name in bank.tables]
            loss = loss + l2 * sum(part.square().sum() for part in learned) / len(user)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def weights(self) -> Weights:
        """In the engine's order, without its padding."""
        banks = [
            torch.cat([self.sides[bank.side][name].embedding.weight.data for name in bank.tables])
            for bank in self.layout.banks
        ]
        return Weights(banks, nn.utils.parameters_to_vector(self.model.parameters()).detach())

    def scorer(self) -> Trained:
        """The ranking model as it stands, for the harness's judge."""
        weights = self.weights()
        dense = pad(weights.dense, (0, self.layout.dense_size - len(weights.dense)))
        return Trained(self.layout, Weights(weights.banks, dense))
