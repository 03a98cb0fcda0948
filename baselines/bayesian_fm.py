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
from harness.kernels.gibbs import gibbs_samples
from harness.kernels.pairs import paired_products

_BURN_IN = 5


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
        size, kept = sum(b.groups[0].shape[0] for b in blocks), max(1, params.iterations - _BURN_IN)
        self.intercept, self.biases = 0.0, np.zeros(size)
        self.vectors = np.empty((size, kept * params.dim), np.float32)  # the samples side by side
        for done, sample in zip(range(params.iterations), chain, strict=False):
            if (n := done + kept - params.iterations) >= 0:
                self.intercept += float(sample.intercept) / kept
                self.biases += sample.biases / kept
                self.vectors[:, n * params.dim : (n + 1) * params.dim] = sample.vectors / kept**0.5
            self.context.progress(done + 1)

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
        return self.mean + self.unit * total

    def parameter_count(self) -> int:
        return self.vectors.size + len(self.biases) + 1
