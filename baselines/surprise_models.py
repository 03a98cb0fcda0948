"""NMF and the bias model, through Surprise itself and with its defaults."""

from abc import abstractmethod
from itertools import repeat
from typing import Any

import numpy as np
import surprise
from pydantic import NonNegativeFloat, PositiveInt

from harness.baselines.biased_factors import BiasedFactors, placed
from harness.contract import Params, Range
from harness.data.schema import Interactions, Schema
from harness.kernels.pairs import paired_products


def trainset(rows: Interactions, shift: float = 0) -> surprise.Trainset:
    """The rows in their order, with `shift` added to the ratings."""
    ratings = rows.ratings.astype(float) + shift
    columns = (column.tolist() for column in (rows.user, rows.item, ratings))
    source = surprise.Dataset(surprise.Reader(rating_scale=(ratings.min(), ratings.max())))
    return source.construct_trainset(list(zip(*columns, repeat(None))))


class SurpriseModel(BiasedFactors):
    libraries = ("scikit-surprise",)

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        vectors = getattr(params, "dim", 0) * (len(schema.users) + len(schema.items))
        return 360 * interactions + 32 * vectors  # Surprise keeps each rating in Python tuples

    @classmethod
    def row_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        """`cost` is for each dimension. Making the tuples is paid once."""
        return 3 / params.iterations + 0.05 + cls.cost * getattr(params, "dim", 0)

    @abstractmethod
    def algorithm(self, params: Any, seed: int) -> Any: ...

    def trained(self, train: Interactions, shift: float = 0) -> Any:
        """Surprise's own model, fitted to the ratings plus `shift`."""
        algorithm = self.algorithm(self.params, self.context.seed % 2**32)
        return algorithm.fit(trainset(self.shuffled(train), shift))

    def _by_user(self, fitted: Any, table: np.ndarray) -> np.ndarray:
        ids = [*map(fitted.trainset.to_raw_uid, range(len(table)))]
        return placed(table, np.array(ids), len(self.schema.users))

    def _by_item(self, fitted: Any, table: np.ndarray) -> np.ndarray:
        ids = [*map(fitted.trainset.to_raw_iid, range(len(table)))]
        return placed(table, np.array(ids), len(self.schema.items))


class NMFParams(Params):
    dim: PositiveInt = 15
    iterations: PositiveInt = 50
    penalty: NonNegativeFloat = 0.06


class NMF(SurpriseModel):
    Params = NMFParams
    space = {
        "dim": Range(low=5, high=100, log=True),
        "iterations": Range(low=30, high=200, log=True),
        "penalty": Range(low=0.05, high=0.25, log=True),
    }
    cost = 0.012

    def fit(self, train: Interactions) -> None:
        # Its updates divide by zero for a user whose ratings are all 0, and are wrong below 0.
        lowest = float(train.ratings.min())
        self.shift = 1 - lowest if lowest <= 0 else 0
        fitted = self.trained(train, self.shift)
        self.mean = float(fitted.trainset.global_mean)
        self.users, self.items = self._by_user(fitted, fitted.pu), self._by_item(fitted, fitted.qi)

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        warm = self.users[users].any(-1) & self.items[items].any(-1)
        products = paired_products(self.users, users, self.items, items)
        return np.where(warm, products, self.mean) - self.shift

    def parameter_count(self) -> int:
        return self.users.size + self.items.size

    def algorithm(self, params: NMFParams, seed: int) -> Any:
        penalties = {"reg_pu": params.penalty, "reg_qi": params.penalty}
        return surprise.NMF(params.dim, params.iterations, random_state=seed, **penalties)


class BiasParams(Params):
    iterations: PositiveInt = 10
    user_penalty: NonNegativeFloat = 15
    item_penalty: NonNegativeFloat = 10


class Bias(SurpriseModel):
    Params = BiasParams
    space = {name: Range(low=0.3, high=50, log=True) for name in ("user_penalty", "item_penalty")}

    def algorithm(self, params: BiasParams, seed: int) -> Any:
        penalties = {"reg_u": params.user_penalty, "reg_i": params.item_penalty}
        return surprise.BaselineOnly({"n_epochs": params.iterations, **penalties}, verbose=False)

    def fit(self, train: Interactions) -> None:
        fitted = self.trained(train)
        self.mean = float(fitted.trainset.global_mean)
        self.user_bias = self._by_user(fitted, fitted.bu)
        self.item_bias = self._by_item(fitted, fitted.bi)
        self.users, self.items = (np.empty((len(x), 0)) for x in (self.user_bias, self.item_bias))
