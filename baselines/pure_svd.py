"""PureSVD (Cremonesi, Koren and Turrin, 2010): X V Vᵀ, for X's top right singular vectors V."""

from pydantic import PositiveInt

from harness.contract import Factors, History, Params, PlainModel, Range
from harness.contract.base import dot_pair_cost
from harness.data.schema import Interactions, Schema
from harness.kernels.singular import right_singular_vectors, singular_bytes, singular_cost


class PureSVDParams(Params):
    dim: PositiveInt = 32


class PureSVD(PlainModel):
    Params = PureSVDParams
    space = {"dim": Range(low=4, high=256, log=True)}

    @classmethod
    def memory(cls, params: PureSVDParams, schema: Schema, interactions: int) -> float:
        return singular_bytes(len(schema.users), len(schema.items), params.dim) + 40 * interactions

    @classmethod
    def row_cost(cls, params: PureSVDParams, schema: Schema, interactions: int) -> float:
        return singular_cost(len(schema.users), len(schema.items), interactions, params.dim)

    @classmethod
    def pair_cost(cls, params: PureSVDParams, schema: Schema, interactions: int) -> float:
        return dot_pair_cost(params.dim)

    def fit(self, train: Interactions) -> None:
        seen = self.history(train).matrix()
        self.items = right_singular_vectors(seen, self.params.dim, self.context.seed)

    def score_catalogue(self, history: History) -> Factors:
        return Factors(history.matrix() @ self.items, self.items)

    def parameter_count(self) -> int:
        return self.items.size
