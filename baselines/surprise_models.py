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

_PAIRS_AT_ONCE = 1024  # their vectors stay in cache


def _inner_ids(to_raw: Callable[[int], int], known: int, count: int) -> np.ndarray:
    """Surprise's id for each of ours, or −1 for one that it has not seen."""
    inner = np.full(count, -1)
    inner[[to_raw(n) for n in range(known)]] = np.arange(known)
    return inner


def _products(p: np.ndarray, q: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    cuts = range(_PAIRS_AT_ONCE, len(users), _PAIRS_AT_ONCE)
    parts = zip(np.split(users, cuts), np.split(items, cuts), strict=True)
    return np.concatenate([np.vecdot(p[user], q[item]) for user, item in parts])


class SurpriseModel(PlainModel):
    task = "rating"
    libraries = ("scikit-surprise",)
    shift = 0.0  # added to the ratings that Surprise sees

    @classmethod
    def passes(cls, params: Any) -> int:
        return params.iterations

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        return 300 * interactions  # Surprise keeps each rating in Python tuples

    @abstractmethod
    def algorithm(self, params: Any, seed: int) -> Any: ...

    def fit(self, train: Interactions) -> None:
        ratings = train.ratings.astype(float) + self.shift
        # Surprise's SGD takes rows in the order given, and sorted ids would bias it.
        order = np.random.default_rng(self.context.seed).permutation(len(train))
        columns = (column[order].tolist() for column in (train.user, train.item, ratings))
        source = surprise.Dataset(surprise.Reader(rating_scale=(ratings.min(), ratings.max())))
        rows = source.construct_trainset(list(zip(*columns, repeat(None))))
        self.fitted = self.algorithm(self.params, self.context.seed % 2**32).fit(rows)

    def user_vectors(self) -> np.ndarray:
        return self.fitted.pu

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """What Surprise's `predict` gives, without its clipping, which would hide a NaN."""
        fitted, rows = self.fitted, self.fitted.trainset
        user = _inner_ids(rows.to_raw_uid, rows.n_users, len(self.schema.users))[users]
        item = _inner_ids(rows.to_raw_iid, rows.n_items, len(self.schema.items))[items]
        user, item = np.broadcast_arrays(user, item)
        warm, ratings = (user >= 0) & (item >= 0), np.full(user.shape, rows.global_mean)
        if getattr(fitted, "biased", True):
            ratings += np.where(user >= 0, fitted.bu[user], 0)
            ratings += np.where(item >= 0, fitted.bi[item], 0)
        else:
            ratings[warm] = 0
        if hasattr(fitted, "qi"):
            ratings[warm] += _products(self.user_vectors(), fitted.qi, user[warm], item[warm])
        return ratings - self.shift

    def parameter_count(self) -> int:
        names = ("pu", "qi", "yj", *(("bu", "bi") if getattr(self.fitted, "biased", True) else ()))
        return sum(np.size(getattr(self.fitted, name, [])) for name in names)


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
        "learning_rate": Range(low=0.002, high=0.03, log=True),
        "penalty": Range(low=0.005, high=0.3, log=True),
    }
    cost = 0.3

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
        return (
            0.003 * params.dim * interactions / len(schema.users)
        )  # a row visits its user's items

    def algorithm(self, params: SVDppParams, seed: int) -> Any:
        return surprise.SVDpp(**_sgd_options(params, seed))

    def user_vectors(self) -> np.ndarray:
        fitted, rated = self.fitted, self.fitted.trainset.ur
        items = ([item for item, _ in rated[user]] for user in range(len(fitted.pu)))
        return fitted.pu + [fitted.yj[own].sum(0) / np.sqrt(len(own)) for own in items]


class NMFParams(Params):
    dim: PositiveInt = 15
    iterations: PositiveInt = 50
    penalty: NonNegativeFloat = 0.06


class NMF(SurpriseModel):
    Params = NMFParams
    space = {
        "dim": Range(low=5, high=100, log=True),
        "iterations": Range(low=20, high=200, log=True),
        "penalty": Range(low=0.01, high=0.5, log=True),
    }
    cost = 0.15

    def fit(self, train: Interactions) -> None:
        # Its updates divide by zero for a user whose ratings are all 0, and are wrong below 0.
        lowest = float(train.ratings.min())
        self.shift = 1 - lowest if lowest <= 0 else 0
        super().fit(train)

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
    cost = 0.3

    def algorithm(self, params: BiasParams, seed: int) -> Any:
        penalties = {"reg_u": params.user_penalty, "reg_i": params.item_penalty}
        return surprise.BaselineOnly({"n_epochs": params.iterations, **penalties}, verbose=False)
