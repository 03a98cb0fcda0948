"""Ranks items by their number of training interactions, the same for every user."""

import numpy as np

from harness.contract import Factors, History, PlainModel
from harness.data.schema import Interactions, Schema


class Popularity(PlainModel):
    cost = 0.01

    @classmethod
    def pair_cost(cls, params: object, schema: Schema, interactions: int) -> float:
        return 0.0003

    def fit(self, train: Interactions) -> None:
        self.counts = np.bincount(train.item, minlength=len(self.schema.items))

    def score_catalogue(self, history: History) -> Factors:
        ones = np.ones((len(history), 1), np.float32)
        return Factors(ones, self.counts[:, None].astype(np.float32))

    def parameter_count(self) -> int:
        return len(self.counts)
