"""Ranks held-out items and picks top lists, a user's row of scores at a time, on a CPU.

Ragged arguments come as `starts` and values: user n has `values[starts[n] : starts[n + 1]]`.
An item that scores the same as a held-out item goes ahead of it.
"""

import numpy as np
from numpy import ndarray

from harness.kernels.jit import jit
from harness.kernels.masks import MASK_BITS, STRIPES, lowest_bit, mask_above, raise_to_maxima

_MOST_TO_SORT = 1024
_LINE = 64  # bytes of a cache line. A vector that straddles two takes twice as long to load


@jit
def _count_at_least(scores: ndarray, bar: float) -> int:
    count = np.int32(0)
    for n in range(len(scores)):
        count = np.int32(count + np.int32(scores[n] >= bar))
    return int(count)


@jit
def ranks_among_own(own: ndarray, starts: ndarray) -> ndarray:
    """Of each user's held-out scores, from 1. Those that tie still get a rank each."""
    ranks = np.ones(len(own), np.int32)
    for user in range(len(starts) - 1):
        first, last = starts[user], starts[user + 1]
        for n in range(first, last):
            ahead = _count_at_least(own[first:n], own[n])
            for later in own[n + 1 : last]:
                ahead += later > own[n]
            ranks[n] += ahead
    return ranks


@jit
def rank_lists(
    scores: ndarray, copies: ndarray, starts: ndarray, held_starts: ndarray, held: ndarray
) -> ndarray:
    """The ranks of the places `held` of `scores`. An item is `copies` negatives, or 0 if held."""
    own = scores[held]
    ranks = ranks_among_own(own, held_starts)
    for user in range(len(starts) - 1):
        row, times = (
            scores[starts[user] : starts[user + 1]],
            copies[starts[user] : starts[user + 1]],
        )
        for n in range(held_starts[user], held_starts[user + 1]):
            ahead = 0
            for place in range(len(row)):
                ahead += times[place] * (row[place] >= own[n])
            ranks[n] += ahead
    return ranks


@jit(fastmath=True)
def multiply_lists(users: ndarray, vectors: ndarray, starts: ndarray, items: ndarray) -> ndarray:
    """The product of each user's vector with those of the user's `items`."""
    scores = np.empty(len(items), users.dtype)
    for user in range(len(users)):
        own = users[user]
        for place in range(starts[user], starts[user + 1]):
            other, total = vectors[items[place]], users.dtype.type(0)
            for n in range(len(own)):
                total += own[n] * other[n]
            scores[place] = total
    return scores


@jit
def shuffle_within(starts: ndarray, uniform: ndarray) -> ndarray:
    """A permutation that moves each place only within its user's (Fisher and Yates)."""
    order = np.arange(len(uniform))
    for user in range(len(starts) - 1):
        for place in range(starts[user] + 1, starts[user + 1]):
            other = starts[user] + int(uniform[place] * (place - starts[user] + 1))
            order[place], order[other] = order[other], order[place]
    return order


@jit
def rank_catalogue(
    scores: ndarray,
    seen_starts: ndarray,
    seen: ndarray,
    absent: ndarray,
    held_starts: ndarray,
    held: ndarray,
    tie_order: ndarray,
    tie_places: ndarray,
    ranks: ndarray,
    lists: ndarray,
) -> bool:
    """Fills `ranks` for the items `held`, and `lists` (users, any length). False on a NaN.

    Neither a user's `seen` items nor the `absent` ones take part. Ties in a list go by `tie_order`,
    whose inverse is `tie_places`. A row is copied to where it stays in cache, with NaN for each
    item that takes no part: NaN loses every comparison, even with a model's own −∞.
    """
    count = scores.shape[1]
    padded = -(-count // STRIPES) * STRIPES
    room = np.full(padded + _LINE, np.nan, scores.dtype)
    row = room[(_LINE - np.int64(room.ctypes.data % _LINE)) // room.itemsize :][:padded]
    room_to_list = np.empty(padded, np.int32), np.empty((padded // MASK_BITS, 2), np.int64)
    starts, span = held_starts - held_starts[0], slice(held_starts[0], held_starts[-1])
    held, ranks, own = held[span], ranks[span], np.empty(starts[-1], scores.dtype)
    for user in range(len(scores)):
        given, broken = scores[user], False
        for item in range(count):
            row[item] = given[item]
            broken |= given[item] != given[item]
        if broken:
            return False
        for item in seen[seen_starts[user] : seen_starts[user + 1]]:
            row[item] = np.nan
        for item in absent:
            row[item] = np.nan
        if lists.shape[1]:
            _fill_list(row, tie_order, tie_places, lists[user], *room_to_list)
        for n in range(starts[user], starts[user + 1]):
            own[n], row[held[n]] = given[held[n]], np.nan
        for n in range(starts[user], starts[user + 1]):
            ranks[n] = _count_at_least(row, own[n])
    ranks += ranks_among_own(own, starts)
    return True


@jit
def _fill_list(
    row: ndarray,
    tie_order: ndarray,
    tie_places: ndarray,
    out: ndarray,
    found: ndarray,
    masks: ndarray,
) -> None:
    bar = _bar(row, len(out))
    count = _above(row, bar, found, masks)
    if count > max(_MOST_TO_SORT, len(out)):
        bar = np.partition(row[found[:count]], count - len(out))[count - len(out)]
        count = _above(row, bar, found, masks)
    # Few enough to sort by counting, which is vector code without a branch.
    values = np.full(-(-count // _LINE) * _LINE, np.nan, row.dtype)  # whole vectors, with no tail
    places = np.zeros(len(values), np.int32)
    for n in range(count):
        values[n], places[n] = row[found[n]], tie_places[found[n]]
    for n in range(count):
        ahead, value, place = np.int32(0), values[n], places[n]
        for m in range(len(values)):
            before = (values[m] > value) | ((values[m] == value) & (places[m] < place))
            ahead = np.int32(ahead + np.int32(before))
        if ahead < len(out):
            out[ahead] = found[n]
    for item in tie_order:
        if count >= len(out):
            break
        if row[item] == bar:
            out[count] = item
            count += 1
    out[count:] = -1


@jit
def _bar(row: ndarray, length: int) -> float:
    """A score that at least `length` items reach and few more pass, or else −∞.

    Stripe s holds the items s, s + 256 and so on. If `length` stripes have a maximum that reaches
    a score, so many items do. With 100 of 256 stripes, about 135 items are left to sort.
    """
    highest = np.full(STRIPES, -np.inf, row.dtype)
    raise_to_maxima(highest, row)
    bar = row.dtype.type(-np.inf)
    for n in range(0, STRIPES, 8):  # trying them all would cost more than it saves
        enough = _count_at_least(highest, highest[n]) >= length
        bar = highest[n] if enough & (highest[n] > bar) else bar
    return bar


@jit
def _above(row: ndarray, bar: float, found: ndarray, masks: ndarray) -> int:
    """Writes the items that score above `bar` to `found`, and counts them.

    Which pieces of the row have one cannot be foreseen, so they are listed without a branch.
    """
    filled = count = 0
    for start in range(0, len(row), MASK_BITS):
        mask = mask_above(row, start, bar)
        masks[filled, 0], masks[filled, 1] = start, mask
        filled += mask != 0
    while filled:  # each round takes one item from every piece that has any left
        pieces, filled = filled, 0
        for n in range(pieces):
            start, mask = masks[n, 0], masks[n, 1]
            found[count + n] = start + lowest_bit(mask)
            masks[filled, 0], masks[filled, 1] = start, mask & (mask - 1)
            filled += mask & (mask - 1) != 0
        count += pieces
    return count
