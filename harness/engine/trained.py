"""A stacked fit's weights as a `Scorer`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from harness.contract import Factors, History, Rows, StackedModel
from harness.contract.base import nearest_definitions
from harness.engine.layout import Layout, Weights
from harness.errors import FitError

T = TypeVar("T")

_PAIRS_AT_ONCE = {"cpu": 1 << 12, "cuda": 1 << 21}  # on a CPU, what stays in cache
_SAMPLE = 13, 67  # users and items, on which two ways to score are compared


class Trained:
    """Encodes each user and each item once, so that a pair costs only the model's `score`."""

    def __init__(
        self, layout: Layout, weights: Weights, scale: tuple[float, float] | None = None
    ) -> None:
        """`scale` is the mean and the spread that turn a rating model's scores into ratings."""
        self.layout, self.weights, self.scale = layout, weights, scale
        (users, items), schema = self.rows(), layout.schema
        self.users, self.items = self.call(lambda m: (m.encode_user(users), m.encode_item(items)))
        check_vectors(self.users, len(schema.users), "encode_user")
        check_vectors(self.items, len(schema.items), "encode_item")

    def call(self, work: Callable[[StackedModel], T], training: bool = False) -> T:
        with torch.no_grad():
            return self.layout.call(self.weights.dense, self.weights.own, work, training)

    def rows(self) -> tuple[Rows, Rows]:
        """Those of all users and of all items, as copies."""
        pooled = [
            bank.pool(matrix[bank.slots], bank.shares)
            for bank, matrix in zip(self.layout.banks, self.weights.banks, strict=True)
        ]
        return self.layout.name_rows(pooled, [text.clone() for _, _, text in self.layout.texts])

    def score(self, users: np.ndarray, items: np.ndarray) -> Tensor:
        device = self.users.device
        step = max(1, _PAIRS_AT_ONCE[device.type] // items.shape[1])
        user_ids, item_ids = torch.tensor(users, device=device), torch.tensor(items, device=device)

        def work(model: StackedModel) -> Tensor:
            scores, vectors = self.users.new_empty(len(users), items.shape[1]), None
            for start in range(0, len(users), step):
                block = slice(start, start + step)
                # One list for all users is looked up once, unless the model has written to it.
                if vectors is None or len(items) > 1 or vectors._version:
                    ids = item_ids[block] if len(items) > 1 else item_ids
                    vectors = torch.embedding(self.items, ids).detach()
                found = model.score(torch.embedding(self.users, user_ids[block]), vectors)
                scores[block] = check_scores(found, scores[block].shape)
            return scores

        scores = self.call(work)
        return scores * self.scale[1] + self.scale[0] if self.scale else scores

    def score_catalogue(self, history: History) -> Tensor | Factors:
        if not self._has_shortcut:
            return self.score(history.users[:, None], np.arange(len(self.items))[None])
        return self._shortcut(history.users, np.arange(len(self.items)))

    def _shortcut(self, users: np.ndarray, items: np.ndarray) -> Any:
        return self.call(lambda model: model.score_catalogue(self.users[users], self.items[items]))

    def shortcut_agrees(self) -> bool | None:
        """Whether the model's `score_catalogue` orders items as its `score` does, if it has one."""
        users, items = (
            np.linspace(0, len(vectors) - 1, size).astype(int)
            for vectors, size in zip((self.users, self.items), _SAMPLE, strict=True)
        )
        if (found := self._shortcut(users, items)) is None:
            return None
        found = found.users @ found.items.T if isinstance(found, Factors) else found
        wanted = self.score(users[:, None], items[None])
        if not isinstance(found, Tensor) or found.shape != wanted.shape:
            return False
        return agree(found - found[:, :1] + wanted[:, :1], wanted)

    @cached_property
    def _has_shortcut(self) -> bool:
        """A subclass may have outdated the one that it inherits, by its `score` or its layers."""
        ways = nearest_definitions(self.layout.model, "score", "score_catalogue")
        try:
            return "score_catalogue" in ways and bool(self.shortcut_agrees())
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return False

    def diagnostics(self) -> dict[str, float]:
        found = self.call(lambda model: model.diagnostics(*self.rows()))
        if not isinstance(found, Mapping):
            raise FitError(f"diagnostics must give a dictionary, not {described(found)}")
        numbers: dict[str, float] = {}
        for name, value in found.items():
            single = (
                isinstance(value, Tensor | np.ndarray | np.generic) and np.prod(value.shape) == 1
            )
            number = value.item() if single else value
            if not (isinstance(name, str) and isinstance(number, Real)):
                raise FitError(
                    f"diagnostics must give one number under each name, not {described(value)} "
                    f"under {name!r}"
                )
            numbers[name] = float(number)
        return numbers


def agree(found: Tensor, wanted: Tensor) -> bool:
    """Whether they differ by rounding at most."""
    room = 1e-3 * (wanted.max() - wanted.min()) + 1e-5 * wanted.abs().max() + 1e-7
    return bool((found - wanted).abs().max() <= room)


def check_vectors(found: Any, count: int, method: str) -> None:
    if not (isinstance(found, Tensor) and found.ndim == 2 and len(found) == count):
        raise FitError(
            f"{method} must give a vector for each of its {count} rows, as a tensor "
            f"({count}, width), not {described(found)}"
        )


def check_scores(found: Any, shape: tuple[int, ...]) -> Tensor:
    if not (isinstance(found, Tensor) and found.shape == shape and found.is_floating_point()):
        raise FitError(
            f"score must give one number for each pair, as a tensor {tuple(shape)} of floats, "
            f"not {described(found)}"
        )
    return found


def described(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor {tuple(value.shape)} of {str(value.dtype).removeprefix('torch.')}"
    return f"a {type(value).__name__}"
