"""What the two tasks' evaluations share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.config.sweep import Protocol
from harness.contract import Scorer
from harness.data.schema import Schema
from harness.errors import FitError
from harness.protocol.splits import Split
from harness.protocol.streams import Streams

_PAIRS_AT_ONCE = 1 << 22


class Judge(ABC):
    """Scores trained models on one repeat's split."""

    def __init__(self, split: Split, schema: Schema, protocol: Protocol, streams: Streams) -> None:
        self.split, self.schema, self.protocol, self.streams = split, schema, protocol, streams

    @abstractmethod
    def validate(self, scorer: Scorer) -> float:
        """The selection metric on validation data, times `protocol.sign`."""

    @abstractmethod
    def test(self, scorer: Scorer) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The test metrics, and the per-user evidence that they come from."""

    @cached_property
    def activity(self) -> np.ndarray:
        """Each user's number of rows outside the test set."""
        return np.bincount(self.split.known.user, minlength=len(self.schema.users)).astype(np.int32)

    def counts(self) -> dict[str, int]:
        """The split's sizes. A cold test row's user or item has no row outside the test set."""
        known, test = self.split.known, self.split.test
        seen = np.bincount(known.item, minlength=len(self.schema.items)) > 0
        cold = ~seen[test.item] | (self.activity[test.user] == 0)
        return {"known_rows": len(known), "test_rows": len(test), "cold_rows": int(cold.sum())}


def blocks(users: int, items: int) -> Iterator[slice]:
    step = max(1, _PAIRS_AT_ONCE // items)
    return (slice(start, start + step) for start in range(0, users, step))


def checked_scores(scorer: Scorer, users: np.ndarray, items: np.ndarray) -> Tensor:
    """(n, k), for `users` (n,) and `items` (n, k) or (1, k)."""
    scores = torch.as_tensor(scorer.score(users[:, None], items))
    if scores.max().isnan():  # max passes any NaN on
        raise FitError("the model scored NaN. If its training diverged, lower its learning rate")
    return scores.expand(len(users), items.shape[1])
