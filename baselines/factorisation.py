"""A model that learns a vector for each user and each item, and scores by their product."""

from typing import Any

import numpy as np

from harness.contract import Factors, History, PlainModel
from harness.contract.base import dot_pair_cost
from harness.data.schema import Schema


class Factorisation(PlainModel):
    """Its parameters have `dim` and `iterations`, and its `fit` sets the two tables."""

    users: np.ndarray
    items: np.ndarray

    @classmethod
    def passes(cls, params: Any) -> int:
        return params.iterations

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        return 12 * params.dim * (len(schema.users) + len(schema.items)) + 40 * interactions

    @classmethod
    def pair_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        return dot_pair_cost(params.dim)

    def score_catalogue(self, history: History) -> Factors:
        return Factors(self.users[history.users], self.items)

    def parameter_count(self) -> int:
        return self.users.size + self.items.size
