"""A model that fits itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
import torch

from harness.contract.base import Model, Scorer, Validate
from harness.data.history import History, by_time
from harness.data.schema import Interactions, Schema


@dataclass(frozen=True)
class Context:
    """What a fit is given beside its data."""

    seed: int = 0  # the source of all its randomness
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    progress: Callable[[int], None] = lambda passes: None  # takes the passes done so far
    order: Callable[[Interactions], np.ndarray] = by_time  # sorts rows as the protocol does
    # Under a temporal split, an item without a training row does not exist yet, and is no negative.
    unseen_items_exist: bool = True


@dataclass(frozen=True)
class Selection:
    """The parameters that won on validation data, their score, and the passes that it took."""

    chosen: dict[str, Any]
    score: float
    passes: int
    curve: dict[str, list[float]] = field(default_factory=dict)  # step, loss and validation
    best_step: int | None = None
    hit_cap: bool = False  # whether a limit of steps ended it, and not its patience
    fitted: bool = False  # whether the model is now as `fit(train)` would leave it with `chosen`


class PlainModel(Model, ABC):
    """It also defines `score` or `score_catalogue`, as `Scorer` describes them."""

    def __init__(self, params: Any, schema: Schema, context: Context) -> None:
        self.params = params
        self.schema = schema
        self.context = context

    @classmethod
    def passes(cls, params: Any) -> int:
        """How often `fit` goes through its rows."""
        return 1

    def history(self, train: Interactions) -> History:
        """Every user's rows of `train`, in the order in which scoring will get them."""
        users = np.arange(len(self.schema.users), dtype=np.int32)
        order, items = self.context.order, len(self.schema.items)
        return History(users, items, lambda: train.take(order(train)), lambda: train)

    def select(self, train: Interactions, validate: Validate) -> Selection | None:
        """Choose what is left open, before the last `fit`.

        Keep the choice on `self`, or return it as a `Selection` of parameters.
        """
        return None

    def choose(
        self, name: str, values: Sequence[Any], train: Interactions, validate: Validate
    ) -> Selection | None:
        """A `select` that fits with each of `values`, if the parameter `name` is None."""
        if getattr(self.params, name) is not None:
            return None
        scores = []
        for value in values:
            model = self._with_parameters({name: value})
            vars(model).update({k: v for k, v in vars(self).items() if k not in vars(model)})
            model.fit(deepcopy(train))
            scores.append(validate(cast(Scorer, model)))
        best = scores.index(max(scores))
        self.params = self.params.model_copy(update={name: values[best]})
        return Selection({name: values[best]}, scores[best], len(values) * self.passes(self.params))

    def _with_parameters(self, values: dict[str, Any]) -> Self:
        """A new model, since a constructor may have built on the parameters."""
        return type(self)(self.params.model_copy(update=values), self.schema, self.context)

    def fitted_state(self) -> dict[str, Any]:
        """What `keep: [models]` saves."""
        return dict(vars(self))

    def restore_state(self, train: Interactions, state: dict[str, Any]) -> None:
        """In place of `fit(train)` on a new instance, from the `fitted_state` that it left."""
        vars(self).update(state)

    @abstractmethod
    def fit(self, train: Interactions) -> None: ...

    @abstractmethod
    def parameter_count(self) -> int: ...
