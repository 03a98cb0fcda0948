"""Each user's list for sampled metrics: the held-out items among negatives, in a random order."""

import numpy as np

from harness.contract.base import Scorer
from harness.data.schema import Interactions
from harness.errors import FitError
from harness.kernels.ranking import rank_lists, shuffle_within
from harness.metrics import first_rows
from harness.protocol.asking import NAN_SCORE, Scores, blocks, on_host, pair_scores


class SampledLists:
    """The nth user has `items[starts[n] : starts[n + 1]]`.

    Nothing that a model is shown tells a held-out item from a negative: a list comes whole, in one
    row of one call, and has each item once. Given negatives may repeat an item, which then counts
    as so many `copies`, or name a held-out one, which does not count.
    """

    def __init__(self, held: Interactions, negatives: np.ndarray, rng: np.random.Generator) -> None:
        """`negatives` has a row for each user of `held`."""
        first = first_rows(held.user)
        self.users, self.held_starts = held.user[first], np.append(first, len(held))
        bases = self.users.astype(np.int64) << 32
        wanted = held.user.astype(np.int64) << 32 | held.item
        pairs = np.concatenate([wanted, (bases[:, None] | negatives).ravel()])
        pairs, copies = np.unique(pairs, return_counts=True)
        places = np.searchsorted(pairs, wanted)
        copies[places] = 0
        self.starts = np.append(np.searchsorted(pairs, bases), len(pairs))
        order = shuffle_within(self.starts, rng.random(len(pairs)))
        self.items, self.copies = pairs[order].astype(np.int32), copies[order].astype(np.int32)
        moved = np.flatnonzero(self.copies == 0)
        self.held = moved[np.argsort(order[moved])]  # the places of `held`'s rows

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def ranks_by_pairs(self, scorer: Scorer) -> np.ndarray:
        """Users whose lists have one length are asked about together."""
        found = []
        for block in blocks(len(self.users), int(self.lengths.max())):
            starts, items = self._of(block)
            users, lengths = self.users[block], np.diff(starts)
            if (lengths == lengths[0]).all():
                scores = on_host(pair_scores(scorer, users, items.reshape(len(users), -1))).ravel()
            else:
                scores = np.empty(len(items))
                for length in np.unique(lengths):
                    rows = np.flatnonzero(lengths == length)
                    places = starts[rows, None] + np.arange(length)
                    scores[places] = on_host(pair_scores(scorer, users[rows], items[places]))
            found.append(self._ranks(block, scores))
        return np.concatenate(found)

    def ranks_in(self, block: slice, scores: Scores) -> np.ndarray:
        """For the users of `block`, from their scores of the whole catalogue."""
        return self._ranks(block, scores.of_lists(*self._of(block)))

    def _of(self, block: slice) -> tuple[np.ndarray, np.ndarray]:
        starts = self.starts[block.start : block.stop + 1]
        return starts - starts[0], self.items[starts[0] : starts[-1]]

    def _ranks(self, block: slice, scores: np.ndarray) -> np.ndarray:
        if np.isnan(scores.max()):  # max passes any NaN on
            raise FitError(NAN_SCORE)
        starts, rows = (x[block.start : block.stop + 1] for x in (self.starts, self.held_starts))
        copies, held = self.copies[starts[0] : starts[-1]], self.held[rows[0] : rows[-1]]
        return rank_lists(scores, copies, starts - starts[0], rows - rows[0], held - starts[0])
