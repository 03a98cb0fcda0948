"""A first-order Markov chain: how often each item came straight after the user's last one."""

import numpy as np
from scipy.sparse import csr_array

from harness.contract import History, PlainModel
from harness.data.schema import Interactions, Schema


class Markov(PlainModel):
    needs_order = True
    cost = 0.2

    @classmethod
    def memory(cls, params: object, schema: Schema, interactions: int) -> float:
        return 64 * interactions

    @classmethod
    def pair_cost(cls, params: object, schema: Schema, interactions: int) -> float:
        return 0.0007

    def fit(self, train: Interactions) -> None:
        history, size = self.history(train), len(self.schema.items)
        later = np.delete(np.arange(len(train)), history.starts[:-1][history.lengths > 0])
        steps = history.items[later - 1], history.items[later]
        self.transitions = csr_array((np.ones(len(later), np.float32), steps), (size, size))
        # Below 1, so that it only breaks ties. Its few levels stay apart in float32 beside a count.
        levels, level = np.unique(np.bincount(train.item, minlength=size), return_inverse=True)
        self.popularity = (level / len(levels)).astype(np.float32)

    def score_catalogue(self, history: History) -> np.ndarray:
        scores = (history.last(1).matrix() @ self.transitions).toarray()
        scores += self.popularity
        return scores

    def parameter_count(self) -> int:
        return int(self.transitions.nnz) + len(self.popularity)
