"""An epoch's batches, for each kind of feed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from harness.contract import Context, History
from harness.data.schema import Interactions, Schema
from harness.errors import FitError
from harness.nn import Pairs, Sequences, UserRows
from harness.protocol.untouched import Untouched


class Negatives:
    """Draws from the items that exist at the time of training."""

    def __init__(
        self, train: Interactions, schema: Schema, only_seen: bool, rng: np.random.Generator
    ) -> None:
        self._untouched, self._rng = Untouched(train, schema, only_seen), rng
        self.existing = self._untouched.pool
        self._pool = len(schema.items) if self.existing is None else self.existing

    def any(self, count: int) -> np.ndarray:
        return self._rng.choice(self._pool, count)

    def untouched(self, users: np.ndarray, count: int) -> np.ndarray:
        """(users, count). A user who has every item gets any."""
        users = np.repeat(users, count)
        choices = self._untouched.counts[users]
        items, some = np.empty(len(users), np.int64), choices > 0
        items[some] = self._untouched.nth(users[some], self._rng.integers(choices[some]))
        items[~some] = self.any(int((~some).sum()))
        return items.reshape(-1, count)


def windows(history: History, length: int, every: bool) -> np.ndarray:
    """Spans of up to `length` rows that all have a next row, cut from the end of each history."""
    inputs = np.maximum(history.lengths - 1, 0)
    counts = -(-inputs // length) if every else np.minimum(inputs, 1)
    user = np.repeat(np.arange(len(history)), counts)
    later = np.arange(len(user)) - np.repeat(np.cumsum(counts) - counts, counts)
    ends = inputs[user] - later * length
    sizes = np.minimum(ends, length)
    return np.column_stack([user, history.starts[user] + ends - sizes, sizes])


def latest(history: History, length: int | None = None) -> np.ndarray:
    """Spans of the latest `length` rows, or of all, for each user who has any."""
    user = np.flatnonzero(history.lengths)
    sizes = history.lengths[user].clip(max=length or len(history.items))
    return np.column_stack([user, history.starts[user + 1] - sizes, sizes])


class Feed:
    """Each pass over it is a newly shuffled epoch."""

    def __init__(
        self,
        kind: str,
        params: Any,
        schema: Schema,
        train: Interactions,
        history: History,
        context: Context,
    ) -> None:
        self._kind, self._params, self._history = kind, params, history
        self._device, self._rng = context.device, np.random.default_rng(context.seed)
        self._negatives = Negatives(train, schema, not context.unseen_items_exist, self._rng)
        if kind == "sequences":
            self._spans = windows(history, params.length, params.windows == "all")
        else:
            self._spans = latest(history)
        if not len(self._spans):
            least = "two training rows" if kind == "sequences" else "a training row"
            raise FitError(f"there is nothing to train on, since no user has {least}")

    def __iter__(self) -> Iterator[Pairs | UserRows]:
        if self._kind == "pairs":
            yield from self._pairs()
            return
        batch = Sequences if self._kind == "sequences" else UserRows
        for spans in self._cut(self._rng.permutation(self._spans)):
            yield batch(self._history, self._device, spans, self._negatives)

    def _pairs(self) -> Iterator[Pairs]:
        history, count = self._history, len(self._history.items)
        if self._params.sampling == "users":
            _, firsts, sizes = self._spans[self._rng.integers(len(self._spans), size=count)].T
            order = firsts + self._rng.integers(sizes)
        else:
            order = self._rng.permutation(count)
        owners = np.repeat(history.users, history.lengths)
        for rows in self._cut(order):
            negatives = self._negatives.untouched(owners[rows], self._params.negatives)
            parts = owners[rows], history.items[rows], negatives
            yield Pairs(*(torch.tensor(x, dtype=torch.int64, device=self._device) for x in parts))

    def _cut(self, epoch: np.ndarray) -> list[np.ndarray]:
        return np.split(epoch, range(self._params.batch_size, len(epoch), self._params.batch_size))
