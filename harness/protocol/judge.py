"""What the two tasks' evaluations share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from harness.config.protocol import Protocol
from harness.contract.base import Scorer
from harness.data.schema import Interactions, Schema
from harness.metrics import first_rows
from harness.protocol.history import protocol_order
from harness.protocol.splits import Split
from harness.protocol.streams import Streams

Tested = Callable[[float], None]
"""Takes the share of the test users who are done."""

Arrays = dict[str, np.ndarray]


def ignore_progress(share: float) -> None:
    pass


class Judge(ABC):
    """Scores trained models on one repeat's split."""

    def __init__(self, split: Split, schema: Schema, protocol: Protocol, streams: Streams) -> None:
        self.split, self.schema, self.protocol, self.streams = split, schema, protocol, streams
        self.unseen_items_exist = protocol.split != "temporal"

    @abstractmethod
    def validate(self, scorer: Scorer) -> float:
        """The selection metric on validation data, times `protocol.sign`."""

    @abstractmethod
    def test(self, scorer: Scorer, progress: Tested = ignore_progress) -> Arrays:
        """The arrays that `Evidence` reads."""

    @property
    @abstractmethod
    def chance(self) -> tuple[float, float]:
        """What `validate` gives a model that has learned nothing, and its standard error."""

    def order(self, rows: Interactions) -> np.ndarray:
        return protocol_order(rows, self.streams)

    @cached_property
    def validated(self) -> Interactions:
        """The validation rows of the users who are scored."""
        return self._sample(self.split.validation, self.protocol.validation_users, "validation")

    @cached_property
    def tested(self) -> Interactions:
        return self._sample(self.split.test, self.protocol.test_users, "test")

    def _sample(self, rows: Interactions, size: int | str | None, part: str) -> Interactions:
        users = rows.user[first_rows(rows.user)]
        if not isinstance(size, int) or size >= len(users):
            return rows
        lots = self.streams.lots(f"{part} users", users, np.zeros_like(users))
        return rows.take(np.isin(rows.user, users[np.argpartition(lots, size)[:size]]))

    @cached_property
    def activity(self) -> np.ndarray:
        """Each user's number of rows outside the test set."""
        return np.bincount(self.split.known.user, minlength=len(self.schema.users)).astype(np.int32)

    @cached_property
    def item_activity(self) -> np.ndarray:
        return np.bincount(self.split.known.item, minlength=len(self.schema.items)).astype(np.int32)

    def counts(self) -> dict[str, int]:
        """The split's sizes. A cold user or item of a test row has no row outside the test set."""
        test = self.tested
        users, items = self.activity[test.user] == 0, self.item_activity[test.item] == 0
        return {
            "known_rows": len(self.split.known),
            "test_rows": len(test),
            "test_users": len(first_rows(test.user)),
            "cold_rows": int((users | items).sum()),
            "cold_users": len(np.unique(test.user[users])),
            "cold_items": len(np.unique(test.item[items])),
        }


def as_evidence(**columns: np.ndarray) -> Arrays:
    return {f"evidence.{name}": column for name, column in columns.items()}
