"""A stacked fit's weights as a `Scorer`."""

import numpy as np
import torch
from torch import Tensor

from harness.contract import Rows, StackedModel
from harness.engine.layout import Layout, Weights

_PAIRS_AT_ONCE = {"cpu": 1 << 12, "cuda": 1 << 21}  # on a CPU, what stays in cache


class Trained:
    """Encodes each user and each item once, so that a pair costs only the model's `score`."""

    def __init__(
        self, layout: Layout, weights: Weights, scale: tuple[float, float] | None = None
    ) -> None:
        """`scale` is the mean and the spread that turn a rating model's scores into ratings."""
        self.layout, self.weights, self.scale = layout, weights, scale
        users, items = self._rows()
        self._users, self._items = layout.call(
            weights.dense, lambda model: (model.encode_user(users), model.encode_item(items))
        )

    def _rows(self) -> tuple[Rows, Rows]:
        pooled = [
            bank.pool(matrix[bank.slots], bank.shares)
            for bank, matrix in zip(self.layout.banks, self.weights.banks, strict=True)
        ]
        return self.layout.name_rows(pooled, [vectors for _, _, vectors in self.layout.texts])

    def score(self, users: np.ndarray, items: np.ndarray) -> Tensor:
        device = self._users.device
        step = max(1, _PAIRS_AT_ONCE[device.type] // items.shape[1])
        user_ids, item_ids = torch.tensor(users, device=device), torch.tensor(items, device=device)
        shared = torch.embedding(self._items, item_ids) if len(items) == 1 else None

        def work(model: StackedModel) -> Tensor:
            scores = self._users.new_empty(len(users), items.shape[1])
            for start in range(0, len(users), step):
                block = slice(start, start + step)
                scores[block] = model.score(
                    torch.embedding(self._users, user_ids[block]),
                    torch.embedding(self._items, item_ids[block]) if shared is None else shared,
                )
            return scores

        with torch.no_grad():
            scores = self.layout.call(self.weights.dense, work)
        return scores * self.scale[1] + self.scale[0] if self.scale else scores

    def diagnostics(self) -> dict[str, float]:
        found = self.layout.call(self.weights.dense, lambda model: model.diagnostics(*self._rows()))
        return {name: float(value) for name, value in found.items()}
