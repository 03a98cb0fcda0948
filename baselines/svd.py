"""SVD and SVD++ (Koren, 2008), by stochastic gradient descent.

The defaults, the initial weights and the order of visits are Surprise's, and so are the results.
"""

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from harness.baselines.biased_factors import BiasedFactors, placed
from harness.contract import Params, Range
from harness.data.schema import Interactions, Schema
from harness.kernels.sgd import Weights, descend


class SVDParams(Params):
    dim: PositiveInt = 100
    iterations: PositiveInt = 20
    learning_rate: PositiveFloat = 0.005
    penalty: NonNegativeFloat = 0.02


class SVD(BiasedFactors):
    Params = SVDParams
    space = {
        "dim": Range(low=10, high=200, log=True),
        "iterations": Range(low=10, high=100, log=True),
        "learning_rate": Range(low=0.002, high=0.015, log=True),
        "penalty": Range(low=0.02, high=0.3, log=True),
    }
    implicit = False  # whether a user's vector includes Σy / √n, over the n items that they rated

    @classmethod
    def memory(cls, params: SVDParams, schema: Schema, interactions: int) -> float:
        vectors = len(schema.users) + len(schema.items)
        return 80 * interactions + (16 + 8 * cls.implicit) * params.dim * vectors

    @classmethod
    def row_cost(cls, params: SVDParams, schema: Schema, interactions: int) -> float:
        """Shuffling the rows is paid once."""
        return 0.15 / params.iterations + 0.01 + (3e-4 + 3e-4 * cls.implicit) * params.dim

    def fit(self, train: Interactions) -> None:
        params, rows = self.params, self.shuffled(train)
        (user, user_ids), (item, item_ids) = pd.factorize(rows.user), pd.factorize(rows.item)
        by_user, starts = np.argsort(user, kind="stable"), np.append(0, np.bincount(user).cumsum())
        self.mean = float(rows.ratings.mean(dtype=float))
        rated, targets = item[by_user].astype(np.uint32), rows.ratings[by_user].astype(float)
        targets -= self.mean

        rng, shape = (
            np.random.RandomState(self.context.seed % 2**32),
            (len(user_ids), len(item_ids)),
        )
        vectors = (rng.normal(0, 0.1, (n, params.dim)) for n in (*shape, shape[1] * self.implicit))
        weights = Weights(*map(np.zeros, shape), *vectors)
        for done in range(params.iterations):
            descend(weights, starts, rated, targets, params.learning_rate, params.penalty)
            self.context.progress(done + 1)

        user_bias, item_bias, users, items, implicit = weights
        if self.implicit:
            users += csr_array((np.diff(starts)[user[by_user]] ** -0.5, rated, starts)) @ implicit
        user_count, item_count = len(self.schema.users), len(self.schema.items)
        self.user_bias, self.users = (placed(x, user_ids, user_count) for x in (user_bias, users))
        self.item_bias, self.items = (placed(x, item_ids, item_count) for x in (item_bias, items))

    def parameter_count(self) -> int:
        return super().parameter_count() + self.implicit * self.items.size


class SVDppParams(SVDParams):
    dim: PositiveInt = 20
    learning_rate: PositiveFloat = 0.007


class SVDpp(SVD):
    Params = SVDppParams
    implicit = True
