"""A rating model that adds a mean, the biases of user and item, and their vectors' product."""

from typing import Any

import numpy as np

from harness.contract import PlainModel
from harness.data.schema import Interactions
from harness.kernels.pairs import paired_products


def placed(table: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, with those of `table` at `ids`, and zeros for the ids that had no rating."""
    whole = np.zeros((count, *table.shape[1:]), table.dtype)
    whole[ids] = table
    return whole


class BiasedFactors(PlainModel):
    """Its parameters have `iterations`. Predictions are not clipped, which would hide a NaN."""

    task = "rating"
    mean: float
    user_bias: np.ndarray
    item_bias: np.ndarray
    users: np.ndarray
    items: np.ndarray

    @classmethod
    def passes(cls, params: Any) -> int:
        return params.iterations

    def shuffled(self, train: Interactions) -> Interactions:
        """Descent takes users and their rows as they come, and sorted ids would bias it."""
        return train.take(np.random.default_rng(self.context.seed).permutation(len(train)))

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        products = paired_products(self.users, users, self.items, items)
        return self.mean + self.user_bias[users] + self.item_bias[items] + products

    def parameter_count(self) -> int:
        return self.users.size + self.items.size + len(self.users) + len(self.items)
