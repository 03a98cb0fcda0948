"""What every model declares, and how a trained one is asked for scores."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from harness.config.section import Section
from harness.config.space import Space
from harness.data.history import History
from harness.data.schema import Schema

Array = np.ndarray | Tensor


class Params(Section):
    """A model's typed parameters, with their defaults."""


class Factors(NamedTuple):
    """Scores as the product `users @ items.T`, which the harness takes a piece at a time."""

    users: Array  # (n, width), for the users of the history
    items: Array  # (items, width), for the whole catalogue


class PairScorer(Protocol):
    def score(self, users: np.ndarray, items: np.ndarray) -> Array:
        """Scores (n, k), for `users` (n, 1) and `items` (n, k) or (1, k), which are in no order.

        For the rating task they are ratings, in the data's units.
        """


class TimedScorer(PairScorer, Protocol):
    def score_at(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> Array:
        """For the rating task on data with times: `score`, given each rating's time (n, 1)."""


class CatalogueScorer(Protocol):
    def score_catalogue(self, history: History) -> Array | Factors:
        """Scores (n, items) of every item for the n users of `history`, or their factors."""


Scorer = PairScorer | CatalogueScorer
"""Of one that has both methods, `score` serves sampled lists and `score_catalogue` full ones."""

Validate = Callable[[Scorer], float]
"""Scores a model on validation data. Higher is better, so an error comes with a minus sign."""


class Model:
    Params: ClassVar[type[Params]] = Params
    task: ClassVar[Literal["ranking", "rating"]] = "ranking"
    uses_gpu: ClassVar[bool] = False

    needs_order: ClassVar[bool] = False
    """Whether it reads the order of a history. It is skipped on a split that has none."""

    space: ClassVar[Space] = {}
    """What a search varies by default: a `Range` or a list of choices, by parameter."""

    reconstruction: ClassVar[bool] = False
    """Whether it was rebuilt from less than its paper's full text. Reports say so."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions that do the model's arithmetic. Their versions are part of a fit's id."""

    cost: ClassVar[float] = 1.0
    """Rough microseconds a training row on one core. It orders the work, decides whether compiling
    pays, and starts the estimate of the time left."""

    @classmethod
    def row_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        """`cost`, for a model where that depends much on the data."""
        return cls.cost

    @classmethod
    def pair_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        """Rough microseconds to score one item for one user on one core, in a full ranking."""
        return 0.005

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        """Rough bytes that a fit needs, apart from the data. Too many, and it is skipped."""
        return 0

    @classmethod
    def notes(cls, schema: Schema) -> list[str]:
        """What a reader of the results should know about this model on these data."""
        return []


def nearest_definitions(kind: type, *names: str) -> set[str]:
    """Those of the methods `names` that the most derived class with any of them defines.

    They are ways to give one score. A subclass that rewrites one has outdated the others.
    """
    for owner in kind.__mro__:
        if found := {name for name in names if callable(vars(owner).get(name))}:
            return found
    return set()


def dot_pair_cost(width: int) -> float:
    """The `pair_cost` of `Factors` of this width."""
    return 0.0005 + 2e-5 * width
