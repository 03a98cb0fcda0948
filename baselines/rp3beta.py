"""RP3β (Paudel et al., 2016): a random walk from item to user to item, less drawn to the popular.

The two cuts to `neighbours`, and `normalise`, are those of Ferrari Dacrema et al., 2021.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array

from harness.baselines.item_to_item import ItemToItem
from harness.contract import Params, Range
from harness.kernels.cooccurrence import cooccurrences
from harness.kernels.sparse import inverse_power, scaled, top_of_rows, transposed


class RP3BetaParams(Params):
    neighbours: PositiveInt = 200
    power: Annotated[float, Field(ge=0, le=2)] = 1  # of the transition probabilities
    beta: Annotated[float, Field(ge=0, le=2)] = 0.5  # 0 is P3alpha
    normalise: bool = True


class RP3Beta(ItemToItem):
    Params = RP3BetaParams
    space = {
        "neighbours": Range(low=10, high=1000, log=True),
        "power": Range(low=0, high=1.5),
        "beta": Range(low=0, high=0.8),
        "normalise": [True, False],
    }

    def columns(self, seen: csr_array, rng: np.random.Generator) -> csr_array:
        params, popularity = self.params, seen.sum(0)
        walks = cooccurrences(
            seen,
            users=inverse_power(seen.sum(1), params.power),
            left=inverse_power(popularity, params.power),
            right=inverse_power(popularity, params.beta),
        )
        weights = top_of_rows((block for _, block in walks), params.neighbours, rng)
        if params.normalise:
            weights = scaled(weights, rows=inverse_power(weights.sum(1), 1))
        return top_of_rows([transposed(weights)], params.neighbours, rng)
