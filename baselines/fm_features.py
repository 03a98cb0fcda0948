"""A factorisation machine's features: a sparse row for each user, item or day, in groups."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from harness.data.schema import PADDING, Field, Interactions, Schema
from harness.kernels.gibbs import Block

_UNIX_SECONDS = 1e8, 1e11  # from 1973 on
_SECONDS_A_DAY = 86_400


def feature_blocks(
    train: Interactions, schema: Schema, days: np.ndarray, attributes: bool
) -> list[Block]:
    """Each side's id, its rated set scaled by n^−½ as in SVD++ and its attributes, and the day."""
    blocks, users, items = [], (schema.users, train.user), (schema.items, train.item)
    for (side, own), (other_side, others) in (users, items), (items, users):
        shares = np.bincount(own)[own] ** -0.5
        rated = csr_array((shares, (own, others)), (len(side), len(other_side)))
        fields = map(_encoded, side.attributes if attributes else ())
        blocks.append(Block([eye_array(len(side), format="csr"), rated, *fields], own))
    if len(days):
        blocks.append(
            Block([eye_array(1 + len(days), format="csr")], day_numbers(train.time, days))
        )
    return blocks


def _encoded(field: Field) -> csr_array:
    """A text's vector, or the codes with equal shares of 1."""
    if field.kind == "text":
        return csr_array(field.values)
    row, place = np.nonzero(field.values != PADDING)
    shares = 1 / np.bincount(row)[row]
    return csr_array((shares, (row, field.values[row, place])), (len(field.values), field.size))


def day_spans(times: np.ndarray | None) -> np.ndarray:
    """The first and last moment of each day that has a row: (days, 2), in the unit of `times`.

    Only Unix times, in seconds or their thousandth, millionth or billionth parts, have days.
    """
    for ticks in (1, 10**3, 10**6, 10**9):
        if times is not None and _UNIX_SECONDS[0] <= np.median(times) / ticks < _UNIX_SECONDS[1]:
            length = ticks * _SECONDS_A_DAY
            return np.unique(times // length)[:, None] * length + [0, length - 1]
    return np.empty((0, 2), np.int64)


def day_numbers(times: np.ndarray | None, spans: np.ndarray) -> np.ndarray:
    """From 1 on. Any other day is 0, which has no row, and so is drawn from the days' prior."""
    if times is None:
        return np.zeros(1, int)
    number = np.searchsorted(spans[:, 0], times, side="right")
    return np.where(times <= spans[number - 1, 1], number, 0)
