"""User-based nearest neighbours: the scores are S X, where S keeps the top of each column.

S is not stored. Each training user has a bar, the similarity of their last neighbour, and lends
their items to every history that reaches it. For the training rows themselves that gives S, with
all that tie for the last place.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, vstack

from harness.baselines.knn import SPACE, KNNParams, similarities, weights
from harness.contract import History, PlainModel
from harness.data.schema import Interactions, Schema
from harness.kernels.sparse import (
    dense_product,
    last_of_top,
    product_blocks,
    product_cost,
    scaled,
    transposed,
)


class UserKNN(PlainModel):
    Params = KNNParams
    space = SPACE

    @classmethod
    def memory(cls, params: KNNParams, schema: Schema, interactions: int) -> float:
        return 64 * interactions + 12e6

    @classmethod
    def row_cost(cls, params: KNNParams, schema: Schema, interactions: int) -> float:
        return product_cost(len(schema.users), len(schema.items), interactions) / interactions

    @classmethod
    def pair_cost(cls, params: KNNParams, schema: Schema, interactions: int) -> float:
        a_row = cls.row_cost(params, schema, interactions) + 0.001 * params.neighbours
        return 0.0006 + a_row * interactions / len(schema.users) / len(schema.items)

    def fit(self, train: Interactions) -> None:
        everyone = self.history(train)
        self.seen = everyone.matrix()
        self.item_counts = self.seen.sum(0)
        rows, self.squares = self._weighted(self.seen)
        self.by_item = transposed(rows)
        blocks = self._similarities(rows, self.squares, everyone.users)
        self.bars = np.concatenate([last_of_top(s, self.params.neighbours) for s in blocks])

    def _weighted(self, seen: csr_array) -> tuple[csr_array, np.ndarray]:
        """The rows, and their squared lengths."""
        rows = scaled(seen, *weights(seen, self.item_counts, self.params.weighting))
        return rows, rows.power(2).sum(1, float).astype(np.float32)

    def _similarities(
        self, rows: csr_array, squares: np.ndarray, users: np.ndarray
    ) -> Iterator[csr_array]:
        products = product_blocks(rows, self.by_item, skipped=users)
        return similarities(self.params, products, squares, self.squares)

    def score_catalogue(self, history: History) -> np.ndarray:
        kept = []
        for block in self._similarities(*self._weighted(history.matrix()), history.users):
            block.data *= block.data >= self.bars.take(block.indices)
            block.eliminate_zeros()
            kept.append(block)
        return dense_product(vstack(kept, "csr"), self.seen)

    def parameter_count(self) -> int:
        return int(self.seen.nnz) + len(self.bars)
