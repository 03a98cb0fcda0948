"""Ranks items by their number of training interactions, the same for every user."""

import numpy as np

from harness.contract import PlainModel
from harness.data.schema import Interactions


class Popularity(PlainModel):
    cost = 0.5

    def fit(self, train: Interactions) -> None:
        self.counts = np.bincount(train.item, minlength=len(self.schema.items))

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.counts[items]

    def parameter_count(self) -> int:
        return len(self.counts)
