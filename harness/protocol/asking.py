"""Asks a model for scores. It gets arrays of its own, and all that it gives back is checked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from scipy.sparse import issparse

from harness.contract.base import (
    Array,
    CatalogueScorer,
    Factors,
    PairScorer,
    Scorer,
    TimedScorer,
    nearest_definitions,
)
from harness.data.history import History
from harness.errors import FitError
from harness.kernels.ranking import multiply_lists

NAN_SCORE = "the model scored NaN. If its training diverged, lower its learning rate"
_PAIRS_AT_ONCE = 1 << 22
_PRODUCTS_AT_ONCE = 1 << 21  # they stay in a processor's last cache until they are ranked
_GPU_PAIRS_AT_ONCE = 1 << 25
_FEWEST_ROWS = 32  # of a matrix product, which is slow with fewer
_VECTORS_AT_ONCE = 1 << 13


def blocks(users: int, width: int) -> Iterator[slice]:
    return _slices(users, max(1, _PAIRS_AT_ONCE // width))


def _slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def methods_of(scorer: Scorer) -> set[str]:
    """Which of `score` and `score_catalogue` it can be asked through."""
    names = "score", "score_catalogue"
    found = nearest_definitions(type(scorer), *names)
    if not (found := found or {name for name in names if hasattr(scorer, name)}):
        raise FitError(f"a {type(scorer).__name__} has no method score. Write validate(self)")
    return found


def on_host(numbers: Array) -> np.ndarray:
    return numbers if isinstance(numbers, np.ndarray) else numbers.cpu().numpy()


def _numbers(given: Any, source: str) -> Array:
    """Float32 where that loses nothing, or else float64. Only float32 stays on a GPU."""
    if isinstance(given, torch.Tensor) and not given.is_complex():
        given = given.detach().to_dense()
        given = given.float() if given.is_floating_point() and given.itemsize < 4 else given
        if given.is_cuda and given.dtype == torch.float32:
            return given
        given = given.cpu().numpy()
    elif issparse(given):
        given = given.toarray()
    try:
        found = np.asarray(given) if not np.ma.is_masked(given) else np.array(None)
    except (ValueError, TypeError, RuntimeError):
        found = np.array(None)
    if found.dtype.kind not in "biuf":
        raise FitError(f"{source} must give an array of real numbers, not {type(given).__name__}")
    exact = np.float32 if np.can_cast(found.dtype, np.float32) else np.float64
    return np.asarray(found, exact, order="C")


def _check_shape(found: Array, wanted: tuple[int, ...], source: str, meaning: str) -> None:
    if tuple(found.shape) != wanted:
        raise FitError(f"{source} gave the shape {tuple(found.shape)}, not {wanted}: {meaning}")


def pair_scores(
    scorer: Scorer, users: np.ndarray, items: np.ndarray, times: np.ndarray | None = None
) -> Array:
    """(n, k), for `users` (n,) and `items` (n, k) or (1, k). Only ratings have `times` (n,)."""
    pairs = users[:, None].copy(), items.copy()
    if times is not None and "score_at" in nearest_definitions(type(scorer), "score", "score_at"):
        given = cast(TimedScorer, scorer).score_at(*pairs, times[:, None].copy())
    else:
        given = cast(PairScorer, scorer).score(*pairs)
    scores, wanted = _numbers(given, "score"), (len(users), items.shape[1])
    if scores.shape == items.shape != wanted:  # one list for all, scored the same for all
        return on_host(scores).repeat(len(users), axis=0)
    _check_shape(scores, wanted, "score", "a row for each user, and a column for each item")
    return scores


@dataclass(frozen=True)
class Scores:
    """The whole catalogue's scores for some users: `users @ items.T`, or else `users` itself."""

    users: Array
    items: Array | None = None

    def pieces(self) -> Iterator[tuple[slice, Array]]:
        """Rows of scores. Each piece is overwritten by the next."""
        if self.items is None:
            yield slice(0, len(self.users)), self.users
        elif isinstance(self.users, torch.Tensor):
            for rows in _slices(len(self.users), max(1, _GPU_PAIRS_AT_ONCE // len(self.items))):
                yield rows, self.users[rows] @ cast(torch.Tensor, self.items).T
        else:
            step = min(len(self.users), max(_FEWEST_ROWS, _PRODUCTS_AT_ONCE // len(self.items)))
            out = np.empty((step, len(self.items)), self.users.dtype)
            for rows in _slices(len(self.users), step):
                users = self.users[rows]
                yield rows, np.matmul(users, self.items.T, out=out[: len(users)])

    def of_lists(self, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The scores of `items[starts[n] : starts[n + 1]]` for each user n."""
        if self.items is not None:
            return multiply_lists(on_host(self.users), on_host(self.items), starts, items)
        owners = np.repeat(np.arange(len(self.users)), np.diff(starts))
        return on_host(self.users[owners, items.astype(np.int64)])


def catalogue_scores(
    scorer: Scorer, users: np.ndarray, history: Callable[[np.ndarray], History], order: np.ndarray
) -> Iterator[tuple[slice, Scores]]:
    """In blocks of `users`. A model that scores pairs is shown the catalogue in `order`."""
    if "score_catalogue" not in methods_of(scorer):
        places = np.argsort(order)
        for block in blocks(len(users), len(order)):
            scores = pair_scores(scorer, users[block], order[None])
            on_gpu = isinstance(scores, torch.Tensor)
            yield block, Scores(scores[:, places] if on_gpu else np.take(scores, places, axis=1))
        return
    start, step = 0, max(1, _PAIRS_AT_ONCE // len(order))
    while start < len(users):
        block = slice(start, min(start + step, len(users)))
        given = cast(CatalogueScorer, scorer).score_catalogue(history(users[block]))
        yield block, (found := _checked(given, block.stop - start, len(order)))
        start, step = block.stop, step if found.items is None else max(step, _VECTORS_AT_ONCE)


def _checked(given: Any, users: int, items: int) -> Scores:
    source = "score_catalogue"
    if not isinstance(given, Factors):
        if isinstance(given, tuple):
            raise FitError(f"{source} gave a tuple. For vectors, give Factors(users, items)")
        scores = _numbers(given, source)
        _check_shape(scores, (users, items), source, "a row for each user, a column for each item")
        return Scores(scores)
    left, right = (_numbers(part, source) for part in given)
    width = right.shape[-1] if right.ndim else 1
    _check_shape(left, (users, width), source, "a vector for each user of the history")
    _check_shape(right, (items, width), source, "a vector for each item")
    if isinstance(left, torch.Tensor) and isinstance(right, torch.Tensor):
        return Scores(left, right)
    left, right = on_host(left), on_host(right)
    kind = np.result_type(left, right)
    return Scores(left.astype(kind, copy=False), right.astype(kind, copy=False))
