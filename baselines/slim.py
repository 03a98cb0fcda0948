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
from harness.data.schema import Schema
from harness.kernels.elastic_net import elastic_nets
from harness.kernels.sparse import expected_terms, top_of_rows


class SLIMParams(Params):
    neighbours: PositiveInt = 500
    penalty: PositiveFloat = 0.05
    l1_ratio: Annotated[float, Field(ge=0, le=1)] = 0.001


class SLIM(ItemToItem):
    Params = SLIMParams
    space = {
        "neighbours": Range(low=50, high=1000, log=True),
        "penalty": Range(low=0.001, high=1, log=True),
        "l1_ratio": Range(low=1e-5, high=0.01, log=True),
    }

    @classmethod
    def memory(cls, params: SLIMParams, schema: Schema, interactions: int) -> float:
        users, items = len(schema.users), len(schema.items)
        gram = min(4 * items**2, 32 * expected_terms(users, interactions))
        return gram + super().memory(params, schema, interactions)

    @classmethod
    def row_cost(cls, params: SLIMParams, schema: Schema, interactions: int) -> float:
        users, items = len(schema.users), len(schema.items)
        entries = min(items**2, expected_terms(users, interactions))  # of XᵀX: each may add a row
        return 7e-5 * entries**2 / items / interactions + 0.4

    def columns(self, seen: csr_array, rng: np.random.Generator) -> csr_array:
        params = self.params
        penalty = params.penalty * np.count_nonzero(np.diff(seen.indptr))
        nets = elastic_nets(seen, penalty * params.l1_ratio, penalty * (1 - params.l1_ratio))
        return top_of_rows(nets, params.neighbours, rng)
