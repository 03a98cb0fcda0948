"""A factorisation machine, fitted by Gibbs sampling (Freudenthaler et al., 2011).

A rating is the sum of an intercept, of a bias each for the user, the item and the day, and of the
products of each two of their vectors, averaged over the samples.
"""

from itertools import combinations

import numpy as np
from pydantic import PositiveInt

from harness.baselines.fm_features import day_numbers, day_spans, feature_blocks
from harness.contract import Params, PlainModel, Range
from harness.data.schema import Interactions, Schema
from harness.kernels.gibbs import averaged, gibbs_samples
from harness.kernels.pairs import paired_products


class BayesianFMParams(Params):
    dim: PositiveInt = 10
    iterations: PositiveInt = 300
    attributes: bool = True


class BayesianFM(PlainModel):
    Params = BayesianFMParams
    space = {"dim": Range(low=4, high=32, log=True)}
    task = "rating"

    @classmethod
    def passes(cls, params: BayesianFMParams) -> int:
        return params.iterations

    @classmethod
    def memory(cls, params: BayesianFMParams, schema: Schema, interactions: int) -> float:
        samples = 4 * params.dim * params.iterations * (len(schema.users) + len(schema.items))
        return samples + 240 * interactions

    @classmethod
    def row_cost(cls, params: BayesianFMParams, schema: Schema, interactions: int) -> float:
        return 0.025 * (1 + params.dim)

    def fit(self, train: Interactions) -> None:
        params, ratings, self.days = self.params, train.ratings.astype(float), day_spans(train.time)
        self.mean, self.unit = float(ratings.mean()), float(ratings.std())
        blocks = feature_blocks(train, self.schema, self.days, params.attributes)
        targets = (ratings - self.mean) / (self.unit or 1)
        chain = gibbs_samples(blocks, targets, params.dim, np.random.default_rng(self.context.seed))
        self.intercept, self.biases, self.vectors = averaged(
            chain, params.iterations, self.context.progress
        )

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.score_at(users, items, None)

    def score_at(
        self, users: np.ndarray, items: np.ndarray, times: np.ndarray | None
    ) -> np.ndarray:
        rows, table = [users, len(self.schema.users) + items], self.vectors
        if len(self.days):
            rows.append(len(table) - len(self.days) - 1 + day_numbers(times, self.days))
        total = self.intercept + sum(self.biases[row] for row in rows)
        total += sum(paired_products(table, a, table, b) for a, b in combinations(rows, 2))
        return np.asarray(self.mean + self.unit * total)

    def parameter_count(self) -> int:
        return self.vectors.size + len(self.biases) + 1
