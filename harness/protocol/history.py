"""Users' histories in the protocol's order."""

from functools import cached_property

import numpy as np

from harness.data.history import History
from harness.data.schema import Interactions
from harness.kernels.ordering import sort_within
from harness.metrics import first_rows
from harness.protocol.streams import Streams

VALIDATION_DRAW = "validation split"


def protocol_order(rows: Interactions, streams: Streams) -> np.ndarray:
    """The positions of `rows` by user and then time.

    Ties go by the draw that picks the validation row, so that row ends its user's history.
    """
    times = np.zeros(len(rows), np.int64) if rows.time is None else rows.time
    lots = streams.lots(VALIDATION_DRAW, rows.user, rows.item)
    return sort_within(np.append(first_rows(rows.user), len(rows)), times, lots)


class Histories:
    """Hands out parts of `rows`, each as arrays of its own."""

    def __init__(self, rows: Interactions, item_count: int, streams: Streams) -> None:
        self.rows, self.item_count, self.streams = rows, item_count, streams

    @cached_property
    def _order(self) -> np.ndarray:
        return protocol_order(self.rows, self.streams).astype(np.int32)

    def places(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of the ascending `users` starts among their rows, and those rows' places."""
        first, last = (np.searchsorted(self.rows.user, users, side) for side in ("left", "right"))
        starts = np.append(0, (last - first).cumsum())
        return starts, np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)

    def of(self, users: np.ndarray) -> History:
        def fetch() -> Interactions:
            return self.rows.take(self._order[self.places(users)[1]])

        return History(users, self.item_count, fetch, lambda: self.rows.take(self.places(users)[1]))
