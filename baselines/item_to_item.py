"""A model whose scores are X W, for a sparse items × items matrix W."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from harness.contract import History, PlainModel
from harness.data.schema import Interactions, Schema
from harness.kernels.cooccurrence import cooccurrence_bytes
from harness.kernels.sparse import dense_product, product_cost, transposed


class ItemToItem(PlainModel):
    """Its parameters have `neighbours`, the most entries in a column of W."""

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        items = len(schema.items)
        return (
            32 * items * min(params.neighbours, items)
            + cooccurrence_bytes(items)
            + 48 * interactions
        )

    @classmethod
    def row_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        return product_cost(len(schema.items), len(schema.users), interactions) / interactions

    @classmethod
    def pair_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        density = min(1, params.neighbours / len(schema.items))
        return 0.0005 + 0.0005 * density * interactions / len(schema.users)

    @abstractmethod
    def columns(self, seen: csr_array, rng: np.random.Generator) -> csr_array:
        """Wᵀ, for the binary users × items matrix `seen`."""

    def fit(self, train: Interactions) -> None:
        rng = np.random.default_rng(self.context.seed)
        self.weights = transposed(self.columns(self.history(train).matrix(), rng))

    def score_catalogue(self, history: History) -> np.ndarray:
        return dense_product(history.matrix(), self.weights)

    def parameter_count(self) -> int:
        return int(self.weights.nnz)
