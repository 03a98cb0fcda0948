"""Predicts the mean training rating for everything."""

import numpy as np

from harness.contract import PlainModel
from harness.data.schema import Interactions


class Mean(PlainModel):
    task = "rating"
    cost = 0.1

    def fit(self, train: Interactions) -> None:
        self.mean = train.ratings.mean(dtype=float)

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.full((len(users), items.shape[1]), self.mean)

    def parameter_count(self) -> int:
        return 1
