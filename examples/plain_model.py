"""A model that fits itself: it gives `fit`, `score` and `parameter_count`."""

import numpy as np
from scipy.sparse import csr_array

from harness import contract
from harness.data.schema import Interactions


class Neighbours(contract.PlainModel):
    """An item scores by its cosine similarity to the items that the user has."""

    class Params(contract.Params):
        shrink: float = 10

    space = {"shrink": contract.Range(low=1, high=1000, log=True)}  # for a sweep with `search`

    def fit(self, train: Interactions) -> None:
        shape = len(self.schema.users), len(self.schema.items)
        self.seen = csr_array((np.ones(len(train)), (train.user, train.item)), shape)
        together = (self.seen.T @ self.seen).toarray()
        sizes = np.sqrt(together.diagonal())
        self.similarity = together / (np.outer(sizes, sizes) + self.params.shrink + 1e-9)

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.seen[users[:, 0]] @ self.similarity, items, axis=1)

    def parameter_count(self) -> int:
        return self.similarity.size
