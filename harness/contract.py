"""What a model is. Models score; the harness splits, trains, selects, ranks and times.

A `StackedModel` is single-model PyTorch, which the engine stacks and compiles. Anything else is a
`PlainModel`, which fits itself. Once trained, both are evaluated as a `Scorer`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from harness.config.section import Section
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
    negatives: PositiveInt = 4
    lr: PositiveFloat = 0.001
    l2: NonNegativeFloat = 0.0


class Scorer(Protocol):
    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray | Tensor:
        """Scores that broadcast to (n, k), for `users` (n, 1) and `items` (n, k) or (1, k)."""


class Model:
    Params: ClassVar[type[Params]] = Params

    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions that do the model's arithmetic. Their versions are part of a fit's id."""

    cost: ClassVar[float] = 1.0
    """Rough microseconds a training row on one core. It orders the work, decides whether compiling
    pays, and starts the estimate of the time left."""

    @classmethod
    def notes(cls, schema: Schema) -> list[str]:
        """What a reader of the results should know about this model on these data."""
        return []


class PlainModel(Model, ABC):
    """A model that fits itself. It takes all its randomness from `seed`."""

    def __init__(self, params: Any, schema: Schema, seed: int) -> None:
        self.params = params
        self.schema = schema
        self.seed = seed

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
    must not draw random numbers, branch on a tensor's values or change the module's state.
    """

    Params: ClassVar[type[MiniBatchParams]] = MiniBatchParams

    def __init__(self, params: Any, schema: Schema) -> None:
        super().__init__()
        self.user_tables: dict[str, Table] = {}
        self.item_tables: dict[str, Table] = {}

    @abstractmethod
    def encode_user(self, rows: Rows) -> Tensor:
        """A vector per user: (batch, any width)."""

    @abstractmethod
    def encode_item(self, rows: Rows) -> Tensor:
        """A vector per item: (batch, any width)."""

    @abstractmethod
    def score(self, user: Tensor, item: Tensor) -> Tensor:
        """Logits (...), from vectors (..., width) whose leading axes broadcast."""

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
