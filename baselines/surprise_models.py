"""SVD, SVD++, NMF and the bias model, through Surprise itself and with its defaults."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
import surprise
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from harness.contract import Params, PlainModel, Range
from harness.data.schema import Interactions, Schema
from harness.kernels.pairs import paired_products


def _renumbered(table: np.ndarray, to_ours: Callable[[int], int], count: int) -> np.ndarray:
    """A table of Surprise's with a row for each of our ids: zeros for one that it has not seen."""
    ours = np.zeros((count, *table.shape[1:]), table.dtype)
    ours[[to_ours(n) for n in range(len(table))]] = table
    return ours


class SurpriseModel(PlainModel):
    """Predicts as Surprise's `predict` does, without its clipping, which would hide a NaN."""

    task = "rating"
    libraries = ("scikit-surprise",)

    @classmethod
    def passes(cls, params: Any) -> int:
        return params.iterations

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
        ratings = train.ratings.astype(float) + shift
        # Surprise's SGD takes rows in the order given, and sorted ids would bias it.
        order = np.random.default_rng(self.context.seed).permutation(len(train))
        columns = (column[order].tolist() for column in (train.user, train.item, ratings))
        source = surprise.Dataset(surprise.Reader(rating_scale=(ratings.min(), ratings.max())))
        rows = source.construct_trainset(list(zip(*columns, repeat(None))))
        return self.algorithm(self.params, self.context.seed % 2**32).fit(rows)

    def _by_user(self, fitted: Any, table: np.ndarray) -> np.ndarray:
        return _renumbered(table, fitted.trainset.to_raw_uid, len(self.schema.users))

    def _by_item(self, fitted: Any, table: np.ndarray) -> np.ndarray:
        return _renumbered(table, fitted.trainset.to_raw_iid, len(self.schema.items))

    def vectors(self, fitted: Any) -> tuple[np.ndarray, np.ndarray]:
        return fitted.pu, fitted.qi

    def fit(self, train: Interactions) -> None:
        fitted = self.trained(train)
        users, items = self.vectors(fitted)
        self.mean = float(fitted.trainset.global_mean)
        self.users, self.user_bias = (self._by_user(fitted, x) for x in (users, fitted.bu))
        self.items, self.item_bias = (self._by_item(fitted, x) for x in (items, fitted.bi))

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        products = paired_products(self.users, users, self.items, items)
        return self.mean + self.user_bias[users] + self.item_bias[items] + products

    def parameter_count(self) -> int:
        return self.users.size + self.items.size + len(self.users) + len(self.items)


class SVDParams(Params):
    dim: PositiveInt = 100
    iterations: PositiveInt = 20
    learning_rate: PositiveFloat = 0.005
    penalty: NonNegativeFloat = 0.02


def _sgd_options(params: SVDParams, seed: int) -> dict[str, Any]:
    return {
        "n_factors": params.dim,
        "n_epochs": params.iterations,
        "lr_all": params.learning_rate,
        "reg_all": params.penalty,
        "random_state": seed,
    }


class SVD(SurpriseModel):
    Params = SVDParams
    space = {
        "dim": Range(low=10, high=200, log=True),
        "iterations": Range(low=10, high=100, log=True),
        "learning_rate": Range(low=0.002, high=0.015, log=True),
        "penalty": Range(low=0.02, high=0.3, log=True),
    }
    cost = 0.003

    def algorithm(self, params: SVDParams, seed: int) -> Any:
        return surprise.SVD(**_sgd_options(params, seed))


class SVDppParams(SVDParams):
    dim: PositiveInt = 20
    learning_rate: PositiveFloat = 0.007


class SVDpp(SurpriseModel):
    Params = SVDppParams
    # Smaller than SVD's, since a pass costs far more.
    space = SVD.space | {
        "dim": Range(low=10, high=50, log=True),
        "iterations": Range(low=10, high=50, log=True),
    }

    @classmethod
    def row_cost(cls, params: SVDppParams, schema: Schema, interactions: int) -> float:
        visits = interactions / len(schema.users)  # a row visits its user's items
        return 3 / params.iterations + 0.003 * params.dim * visits

    def algorithm(self, params: SVDppParams, seed: int) -> Any:
        return surprise.SVDpp(**_sgd_options(params, seed))

    def vectors(self, fitted: Any) -> tuple[np.ndarray, np.ndarray]:
        rated = fitted.trainset.ur
        items = ([item for item, _ in rated[user]] for user in range(len(fitted.pu)))
        return fitted.pu + [fitted.yj[own].sum(0) / np.sqrt(len(own)) for own in items], fitted.qi

    def parameter_count(self) -> int:
        return super().parameter_count() + self.items.size  # an item has a second vector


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

    def vectors(self, fitted: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.empty((len(fitted.bu), 0)), np.empty((len(fitted.bi), 0))
