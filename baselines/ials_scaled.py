"""Implicit ALS with a penalty that grows with a row's weight in the loss (Rendle et al., 2022).

With n items of the user's own, a user's vector u solves
(Σ vvᵀ + unobserved_weight × VᵀV + penalty × (n + unobserved_weight × items) I) u = Σ v,
and an item's likewise.
"""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from harness.baselines.factorisation import Factorisation
from harness.contract import Params, Range
from harness.data.schema import Interactions, Schema
from harness.kernels.least_squares import least_squares
from harness.kernels.sparse import transposed


class IALSScaledParams(Params):
    dim: PositiveInt = 64
    unobserved_weight: PositiveFloat = 0.03
    penalty: PositiveFloat = 0.005
    iterations: PositiveInt = 12


class IALSScaled(Factorisation):
    Params = IALSScaledParams
    space = {
        "dim": Range(low=16, high=256, log=True),
        "unobserved_weight": Range(low=0.003, high=0.5, log=True),
        "penalty": Range(low=0.0003, high=0.02, log=True),
    }

    @classmethod
    def row_cost(cls, params: IALSScaledParams, schema: Schema, interactions: int) -> float:
        return params.dim * (8e-4 + 0.008 * (len(schema.users) + len(schema.items)) / interactions)

    def fit(self, train: Interactions) -> None:
        by_user, dim = self.history(train).matrix(), self.params.dim
        by_item, rng = transposed(by_user), np.random.default_rng(self.context.seed)
        self.users, self.items = (
            rng.normal(0, 0.1 / np.sqrt(dim), (count, dim)).astype(np.float32)
            for count in by_user.shape
        )
        before = self.users, self.items
        for done in range(self.params.iterations):
            # A round moves the vectors much as the last one did, so the solver starts further on.
            now, share = (self.users, self.items), max(0, done - 2) / max(1, done)
            users, items = (x + share * (x - old) for x, old in zip(now, before, strict=True))
            self.users = self._solve(by_user, self.items, users, by_item)
            self.items = self._solve(by_item, self.users, items, by_user)
            before = now
            self.context.progress(done + 1)

    def _solve(
        self, seen: csr_array, fixed: np.ndarray, start: np.ndarray, other_side: csr_array
    ) -> np.ndarray:
        weight, others = self.params.unobserved_weight, np.count_nonzero(np.diff(other_side.indptr))
        penalties = self.params.penalty * (np.diff(seen.indptr) + weight * others)
        return least_squares(seen, fixed, start, weight, penalties)
