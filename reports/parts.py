"""Divides what is too much for one line, page or batch."""

from collections.abc import Sequence
from math import ceil
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def even_parts(whole: Sequence[T], most: int) -> list[list[T]]:
    """The fewest parts of at most `most` each, of about equal size."""
    places = np.array_split(np.arange(len(whole)), ceil(len(whole) / most))
    return [[whole[n] for n in part] for part in places]
