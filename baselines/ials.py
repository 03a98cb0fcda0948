"""Implicit alternating least squares (Hu, Koren and Volinsky, 2008), through `implicit`."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_matrix

from harness.baselines.factorisation import Factorisation
from harness.contract import Params, Range, Selection, Validate
from harness.data.schema import Interactions, Schema

PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0)


class IALSParams(Params):
    dim: PositiveInt = 64
    alpha: PositiveFloat = 3  # the confidence of a positive, where other cells have 1
    iterations: PositiveInt = 12
    penalty: PositiveFloat | None = None  # None: the best of PENALTIES on validation data


class IALS(Factorisation):
    Params = IALSParams
    space = {
        "dim": Range(low=16, high=256, log=True),
        "alpha": Range(low=1, high=50, log=True),
        "penalty": Range(low=0.3, high=300, log=True),
    }
    libraries = ("implicit",)

    @classmethod
    def row_cost(cls, params: IALSParams, schema: Schema, interactions: int) -> float:
        vectors_a_row = (len(schema.users) + len(schema.items)) / interactions
        return params.dim * (0.0024 + 0.0004 * params.dim * vectors_a_row)

    def select(self, train: Interactions, validate: Validate) -> Selection | None:
        return self.choose("penalty", PENALTIES, train, validate)

    def fit(self, train: Interactions) -> None:
        from implicit.cpu.als import AlternatingLeastSquares
        from threadpoolctl import threadpool_limits

        shape = len(self.schema.users), len(self.schema.items)
        seen = csr_matrix((np.ones(len(train), np.float32), (train.user, train.item)), shape)
        with threadpool_limits(1):
            model = AlternatingLeastSquares(
                factors=self.params.dim,
                regularization=self.params.penalty,
                alpha=self.params.alpha,
                iterations=self.params.iterations,
                num_threads=1,
                random_state=self.context.seed % 2**32,
            )
            model.fit(seen, show_progress=False)
        self.users, self.items = model.user_factors, model.item_factors
