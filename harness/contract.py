"""What a model is. Models score; the harness splits, trains, selects, ranks and times.

A `StackedModel` is single-model PyTorch, which the engine stacks and compiles. Anything else is a
`PlainModel`, which fits itself. Once trained, both are evaluated as a `Scorer`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from harness.config.section import Section
from harness.config.space import Range, Space
from harness.data.schema import Field, Interactions, Schema

Rows = Mapping[str, Tensor]
"""Looked-up rows by table name, each (batch, width)."""


class Params(Section):
    """A model's typed parameters, with their defaults."""


class MiniBatchParams(Params):
    """What the engine needs to train a stacked model."""

    epochs: PositiveInt = 40
    patience: PositiveInt = 5
    batch_size: PositiveInt = 256
    lr: PositiveFloat = 0.001
    l2: NonNegativeFloat = 0.0

    @property
    def rows_per_interaction(self) -> int:
        return 1


class RankingParams(MiniBatchParams):
    negatives: PositiveInt = 4

    @property
    def rows_per_interaction(self) -> int:
        return 1 + self.negatives


class Scorer(Protocol):
    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray | Tensor:
        """Scores that broadcast to (n, k), for `users` (n, 1) and `items` (n, k) or (1, k).

        For the rating task they are ratings, in the data's units.
        """


Validate = Callable[[Scorer], float]
"""Scores a model on validation data. Higher is better, so an error comes with a minus sign."""


class Model:
    Params: ClassVar[type[Params]] = Params
    task: ClassVar[Literal["ranking", "rating"]] = "ranking"
    uses_gpu: ClassVar[bool] = False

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
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        """Rough bytes that a fit needs, apart from the data. Too many, and it is skipped."""
        return 0

    @classmethod
    def notes(cls, schema: Schema) -> list[str]:
        """What a reader of the results should know about this model on these data."""
        return []


@dataclass(frozen=True)
class Context:
    """A plain model takes all its randomness from `seed`, and tells `progress` its passes done."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    progress: Callable[[int], None] = lambda passes: None


@dataclass(frozen=True)
class Selection:
    """The parameters that won on validation data, their score, and the passes that it took."""

    chosen: dict[str, Any]
    score: float
    passes: int
    curve: dict[str, list[float]] = field(default_factory=dict)  # step, loss and validation
    best_step: int | None = None
    hit_cap: bool = False


class PlainModel(Model, ABC):
    """A model that fits itself."""

    def __init__(self, params: Any, schema: Schema, context: Context) -> None:
        self.params = params
        self.schema = schema
        self.context = context

    @classmethod
    def passes(cls, params: Any) -> int:
        """How often `fit` goes through its rows."""
        return 1

    def select(self, train: Interactions, validate: Validate) -> Selection | None:
        """Choose any parameters that are left open. A new model is then fitted with them."""
        return None

    def choose(
        self, name: str, values: Sequence[Any], train: Interactions, validate: Validate
    ) -> Selection | None:
        """A `select` that fits with each of `values`, if the parameter `name` is None."""
        if getattr(self.params, name) is not None:
            return None
        scores = []
        for value in values:
            self.params = self.params.model_copy(update={name: value})
            self.fit(train)
            scores.append(validate(self))
        best = scores.index(max(scores))
        return Selection({name: values[best]}, scores[best], len(values) * self.passes(self.params))

    @abstractmethod
    def fit(self, train: Interactions) -> None: ...

    @abstractmethod
    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray | Tensor:
        """See `Scorer`."""

    @abstractmethod
    def parameter_count(self) -> int: ...


@dataclass(frozen=True)
class Table:
    """Asks the engine for an embedding of `field`, drawn by `draw_weights` with `std`.

    A multi-valued field arrives as the mean of its members' rows. A text field has nothing to
    learn here: it arrives as its fixed vector, of length `field.size`.
    """

    field: Field
    width: int
    std: float


class StackedModel(Model, nn.Module, ABC):
    """A model written for one fit. Its constructor fills `user_tables` and `item_tables`.

    The engine seeds the constructor, owns the tables and traces the three methods below. So they
    must not branch on a tensor's values, change the module's state, or draw random numbers other
    than by dropout.

    A ranking model's loss is binary cross-entropy. A rating model's is the squared error, on
    ratings standardised to mean 0 and variance 1, so that its defaults suit any scale.
    """

    Params: ClassVar[type[MiniBatchParams]] = RankingParams
    uses_gpu = True
    # Candidates that differ only in these two share a stack.
    space: ClassVar[Space] = {
        "lr": Range(low=3e-4, high=1e-2, log=True),
        "l2": Range(low=1e-6, high=3e-2, log=True),
    }

    def __init__(self, params: Any, schema: Schema) -> None:
        super().__init__()
        self.user_tables: dict[str, Table] = {}
        self.item_tables: dict[str, Table] = {}

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        """Ids' rows of `dim`, with Adam's moments and the copies that an evaluation makes."""
        return 4 * 12 * getattr(params, "dim", 64) * (len(schema.users) + len(schema.items))

    @abstractmethod
    def encode_user(self, rows: Rows) -> Tensor:
        """A vector per user: (batch, any width)."""

    @abstractmethod
    def encode_item(self, rows: Rows) -> Tensor:
        """A vector per item: (batch, any width)."""

    @abstractmethod
    def score(self, user: Tensor, item: Tensor) -> Tensor:
        """Logits or ratings (...), from vectors (..., width) whose leading axes broadcast."""

    def diagnostics(self, users: Rows, items: Rows) -> dict[str, Tensor]:
        """Named scalars to keep with the fit, from the rows of all users and all items."""
        return {}

    def forward(self, users: Rows, items: Rows) -> Tensor:
        return self.score(self.encode_user(users), self.encode_item(items))


def draw_weights(weights: Tensor, std: float) -> Tensor:
    """Fill `weights` from a normal distribution cut at ±2σ. Torch's default cut is absolute."""
    if std == 0:
        return nn.init.zeros_(weights)
    with torch.no_grad():
        return nn.init.trunc_normal_(weights, std=std, a=-2 * std, b=2 * std)
