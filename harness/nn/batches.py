"""Batches of pairs, and of users' rows. Every tensor is on the model's device, and is its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from harness.data.history import History
from harness.nn.softmax import softmax_loss


class Catalogue(Protocol):
    """The items that training may set against a positive one."""

    existing: np.ndarray | None  # ascending. None: every item

    def any(self, count: int) -> np.ndarray: ...

    def untouched(self, users: np.ndarray, count: int) -> np.ndarray: ...


@dataclass(frozen=True)
class Pairs:
    users: Tensor  # (n,)
    items: Tensor  # (n,), one that the user has
    negatives: Tensor  # (n, negatives), which the user has not


class UserRows:
    """The rows of n users, one user after another, and each user's oldest first.

    A tensor is made when it is first read.
    """

    def __init__(
        self,
        history: History,
        device: torch.device,
        spans: np.ndarray | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        """A row of `spans` is a user's place in `history`, a first row, and a number of rows."""
        self._history, self._device, self._given = history, device, spans
        self._catalogue = catalogue

    def __len__(self) -> int:
        return len(self._users)

    @cached_property
    def users(self) -> Tensor:
        """(n,)"""
        return self._numbers(self._users)

    @cached_property
    def lengths(self) -> Tensor:
        """(n,): each user's number of rows."""
        return self._numbers(self._lengths)

    @cached_property
    def starts(self) -> Tensor:
        """(n,): each user's first row, as `EmbeddingBag` takes offsets."""
        return self._numbers(self._starts)

    @cached_property
    def owners(self) -> Tensor:
        """(rows,): whose each row is, from 0 to n − 1."""
        return self._numbers(np.repeat(np.arange(len(self)), self._lengths))

    @cached_property
    def items(self) -> Tensor:
        """(rows,)"""
        return self._numbers(self._history.items[self._rows])

    @cached_property
    def ratings(self) -> Tensor | None:
        """(rows,), if the data have them."""
        return self._column(self._history.ratings)

    @cached_property
    def times(self) -> Tensor | None:
        """(rows,), as 64-bit integers, if the data have them."""
        return self._column(self._history.times)

    def dense(self) -> Tensor:
        """The binary matrix (n, items)."""
        matrix = torch.zeros(len(self), self._history.item_count, device=self._device)
        return matrix.index_put_((self.owners, self.items), matrix.new_ones(()))

    def negatives(self, count: int = 1) -> Tensor:
        """(rows, count): uniform draws from the items of which the row's user has none."""
        users = np.repeat(self._users, self._lengths)
        return self._numbers(self._training.untouched(users, count))

    def random_items(self, count: int) -> Tensor:
        """(count,): uniform draws from the items that exist, for the whole batch to share."""
        return self._numbers(self._training.any(count))

    def softmax_loss(
        self, vectors: Tensor, item_vectors: Tensor, dtype: torch.dtype | None = None
    ) -> Tensor:
        """The mean over `vectors` of the targets' −log softmax, over the items that exist.

        A user's vector has all the user's items as targets. In `Sequences` there is a vector for
        each row, whose target is the next item.
        """
        targets, owners = self._softmax_targets()
        if owners is not None and len(vectors) != len(self):
            raise ValueError(f"the softmax got {len(vectors)} vectors for {len(self)} users")
        if self._training.existing is not None:
            existing = self._numbers(self._training.existing)
            item_vectors = item_vectors.index_select(0, existing)
            targets = torch.searchsorted(existing, targets)
        return softmax_loss(vectors, item_vectors, targets, owners, dtype)

    def _softmax_targets(self) -> tuple[Tensor, Tensor | None]:
        return self.items, self.owners

    @property
    def _training(self) -> Catalogue:
        if self._catalogue is None:
            raise ValueError("only `loss` has targets and negatives, and this batch is for scoring")
        return self._catalogue

    @property
    def _users(self) -> np.ndarray:
        users = self._history.users
        return users if self._given is None else users[self._given[:, 0]]

    @cached_property
    def _lengths(self) -> np.ndarray:
        return self._history.lengths if self._given is None else self._given[:, 2]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self._lengths) - self._lengths

    @cached_property
    def _rows(self) -> np.ndarray:
        """Where each row lies in the history."""
        firsts = self._history.starts[:-1] if self._given is None else self._given[:, 1]
        return np.repeat(firsts - self._starts, self._lengths) + np.arange(self._lengths.sum())

    def _numbers(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.int64, device=self._device)

    def _column(self, values: np.ndarray | None) -> Tensor | None:
        return None if values is None else torch.tensor(values[self._rows], device=self._device)
