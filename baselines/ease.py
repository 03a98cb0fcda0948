"""EASE (Steck, 2019): a linear item-to-item model with a zero diagonal, in closed form."""

from pydantic import PositiveFloat
from torch import Tensor

from harness.contract import History, Params, PlainModel, Range, Selection, Validate
from harness.data.schema import Interactions, Schema
from harness.kernels.ridge import gram, ridge_inverse
from harness.kernels.sparse_dense import Multiplier

PENALTIES = (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0)


class EASEParams(Params):
    penalty: PositiveFloat | None = None  # None: the best of PENALTIES on validation data


def _shares_gram(params: EASEParams, schema: Schema) -> bool:
    """Beyond this size a second matrix is dear, and forming it is quick beside inverting it."""
    return params.penalty is None and len(schema.items) <= 10_000


class EASE(PlainModel):
    Params = EASEParams
    space = {"penalty": Range(low=3, high=30_000, log=True)}
    uses_gpu = True
    _gram: Tensor | None = None

    @classmethod
    def memory(cls, params: EASEParams, schema: Schema, interactions: int) -> float:
        return 4 * len(schema.items) ** 2 * (1 + _shares_gram(params, schema)) + 48 * interactions

    @classmethod
    def row_cost(cls, params: EASEParams, schema: Schema, interactions: int) -> float:
        users, items = len(schema.users), len(schema.items)
        fit = 1e-5 * min(users, items) ** 3 + 1e-4 * interactions * items + 0.004 * items**2
        return fit / interactions

    @classmethod
    def pair_cost(cls, params: EASEParams, schema: Schema, interactions: int) -> float:
        return 0.001 + 1e-4 * interactions / len(schema.users)

    def select(self, train: Interactions, validate: Validate) -> Selection | None:
        if _shares_gram(self.params, self.schema):
            self._gram = gram(self.history(train).matrix(), self.context.device)
        selection = self.choose("penalty", PENALTIES, train, validate)
        self._gram = None
        return selection

    def fit(self, train: Interactions) -> None:
        seen = self.history(train).matrix()
        self.weights = ridge_inverse(seen, self.params.penalty, self.context.device, self._gram)
        self.weights /= -self.weights.diagonal().clone()  # B_ij = −P_ij / P_jj
        self.weights.fill_diagonal_(0)

    def score_catalogue(self, history: History) -> Tensor:
        return Multiplier(history.matrix(), self.weights.device).times(self.weights)

    def parameter_count(self) -> int:
        return len(self.weights) * (len(self.weights) - 1)
