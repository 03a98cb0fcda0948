"""SLIM (Ning and Karypis, 2011): a non-negative elastic net of each item on the others.

As in scikit-learn, with n users, the weights w of item j minimise
‖xⱼ − Xw‖² / 2n + penalty × (l1_ratio × Σw + (1 − l1_ratio) × ‖w‖² / 2).
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from harness.baselines.item_to_item import ItemToItem
from harness.contract import Params, Range
from harness.kernels.elastic_net import elastic_nets
from harness.kernels.sparse import top_of_rows


class SLIMParams(Params):
    neighbours: PositiveInt = 500
    penalty: PositiveFloat = 0.1
    l1_ratio: Annotated[float, Field(ge=0, le=1)] = 0.001


class SLIM(ItemToItem):
    Params = SLIMParams
    space = {
        "neighbours": Range(low=50, high=1000, log=True),
        "penalty": Range(low=0.001, high=1, log=True),
        "l1_ratio": Range(low=1e-5, high=0.01, log=True),
    }

    def columns(self, seen: csr_array, rng: np.random.Generator) -> csr_array:
        params = self.params
        penalty = params.penalty * np.count_nonzero(np.diff(seen.indptr))
        nets = elastic_nets(seen, penalty * params.l1_ratio, penalty * (1 - params.l1_ratio))
        return top_of_rows(nets, params.neighbours, rng)
