"""GF-CF (Shen et al., 2021): a linear graph filter, plus an ideal low-pass one.

With R = Dᵤ^−½ X Dᵢ^−½ and V its top right singular vectors, the scores are
X RᵀR + weight × X Dᵢ^−½ V Vᵀ Dᵢ^½. RᵀR is never formed.
"""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from harness.contract import History, Params, PlainModel, Range
from harness.data.schema import Interactions, Schema
from harness.kernels.singular import right_singular_vectors, singular_bytes, singular_cost
from harness.kernels.sparse import inverse_power, scaled, transposed
from harness.kernels.sparse_dense import add_there_and_back


class GFCFParams(Params):
    dim: PositiveInt = 256
    weight: NonNegativeFloat = 0.3  # of the low-pass filter


class GFCF(PlainModel):
    Params = GFCFParams
    space = {"dim": Range(low=8, high=512, log=True), "weight": Range(low=0.03, high=3, log=True)}

    @classmethod
    def memory(cls, params: GFCFParams, schema: Schema, interactions: int) -> float:
        return singular_bytes(len(schema.users), len(schema.items), params.dim) + 48 * interactions

    @classmethod
    def row_cost(cls, params: GFCFParams, schema: Schema, interactions: int) -> float:
        return singular_cost(len(schema.users), len(schema.items), interactions, params.dim)

    @classmethod
    def pair_cost(cls, params: GFCFParams, schema: Schema, interactions: int) -> float:
        return 0.002 + 2e-5 * params.dim + 2e-4 * interactions / len(schema.items)

    def fit(self, train: Interactions) -> None:
        seen = self.history(train).matrix()
        self.popularity = seen.sum(0)
        graph = scaled(seen, inverse_power(seen.sum(1), 0.5), inverse_power(self.popularity, 0.5))
        self.vectors = right_singular_vectors(graph, self.params.dim, self.context.seed)
        self.by_item = transposed(graph)

    def score_catalogue(self, history: History) -> np.ndarray:
        seen = history.matrix()
        users = scaled(seen, columns=inverse_power(self.popularity, 0.5)) @ self.vectors
        scores = users @ self.vectors.T
        scores *= self.params.weight * np.sqrt(self.popularity)
        add_there_and_back(seen, self.by_item, scores)
        return scores

    def parameter_count(self) -> int:
        return self.vectors.size + int(self.by_item.nnz)
