"""A model that the engine stacks: pointwise PyTorch, written for one fit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from harness.config.space import Range, Space
from harness.contract.base import Factors, Model, Params
from harness.data.schema import Field, Schema

Rows = Mapping[str, Tensor]
"""Looked-up rows by table name, each (batch, width)."""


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
    loss: Literal["bce", "bpr", "sampled_softmax"] = "bce"

    @property
    def rows_per_interaction(self) -> int:
        return 1 + self.negatives


@dataclass(frozen=True)
class Table:
    """Asks the engine for an embedding of `field`, drawn by `draw_weights` with `std`.

    A multi-valued field arrives as the mean of its members' rows. A text field has nothing to
    learn here: it arrives as its fixed vector, of length `field.size`.
    """

    field: Field
    width: int
    std: float


class FitDropout(nn.Module):
    """Dropout whose rate may differ between the fits of a stack, if `per_fit` names it."""

    rate: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("rate", torch.tensor(float(rate)))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.dropout(x, cast(float, self.rate)) if self.training else x


class StackedModel(Model, nn.Module, ABC):
    """A model written for one fit. Its constructor fills `user_tables` and `item_tables`.

    The engine seeds the constructor, owns the tables and traces the three methods below. So they
    must not branch on a tensor's values, change the module's state, or draw random numbers other
    than by dropout.

    A ranking model's loss is the one that its parameter `loss` names. A rating model's is the
    squared error, on ratings standardised to mean 0 and variance 1, so that its defaults suit any
    scale. Buffers and frozen parameters stay as each fit's constructor left them.
    """

    Params: ClassVar[type[MiniBatchParams]] = RankingParams
    uses_gpu = True
    per_fit: ClassVar[frozenset[str]] = frozenset({"lr", "l2", "epochs", "patience"})
    """The parameters in which the fits of one stack may differ.

    One that a model adds must act only through the values of its parameters and buffers.
    """

    l2_delay: ClassVar[int] = 0
    """`l2` applies from the first epoch that begins after this many steps."""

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

    @classmethod
    def pair_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        return cls.cost / 2

    @abstractmethod
    def encode_user(self, rows: Rows) -> Tensor:
        """A vector per user: (batch, any width)."""

    @abstractmethod
    def encode_item(self, rows: Rows) -> Tensor:
        """A vector per item: (batch, any width)."""

    @abstractmethod
    def score(self, user: Tensor, item: Tensor) -> Tensor:
        """Logits or ratings (...), from vectors (..., width) whose leading axes broadcast."""

    def score_catalogue(self, users: Tensor, items: Tensor) -> Tensor | Factors | None:
        """A faster `score` for all pairs of `users` (n, width) and `items` (k, width), if any.

        It gives scores (n, k) or their factors, and may leave out a constant for each user.
        """
        return None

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
