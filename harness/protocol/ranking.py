"""Scores a trained model on one repeat of the ranking task.

A user's held-out items are ranked in one list: with sampled negatives, or with the whole catalogue
apart from the user's history.
"""

from functools import cached_property
from typing import Any

import numpy as np

from harness.contract.base import Scorer
from harness.data.schema import Interactions
from harness.errors import FitError
from harness.kernels import ranking, ranking_gpu
from harness.metrics.evidence import LIST_LENGTH, Ranks, count_shown, first_rows
from harness.protocol.asking import NAN_SCORE, Scores, catalogue_scores, methods_of
from harness.protocol.history import Histories
from harness.protocol.judge import Arrays, Judge, Tested, as_evidence, ignore_progress
from harness.protocol.sampled import SampledLists
from harness.protocol.untouched import Untouched

_DRAWS_FOR_CHANCE = 200_000


class Exam:
    """The held-out rows of validation or of the test, and all that ranking them needs."""

    def __init__(
        self, held: Interactions, histories: Histories, absent: np.ndarray, order: np.ndarray
    ) -> None:
        """`absent` items take no part. `order` is the catalogue's, for ties and for asking."""
        first = first_rows(held.user)
        self.held, self.users, self.starts = held, held.user[first], np.append(first, len(held))
        self.histories, self.absent, self.order = histories, absent, order
        self.places = np.argsort(order).astype(np.int32)

    @cached_property
    def seen(self) -> tuple[np.ndarray, np.ndarray]:
        starts, places = self.histories.places(self.users)
        return starts, self.histories.rows.item[places]

    def rank(
        self,
        scorer: Scorer,
        sampled: SampledLists | None,
        full: bool,
        list_length: int = 0,
        progress: Tested = ignore_progress,
    ) -> tuple[Arrays, np.ndarray]:
        """The held-out rows' `rank` and `full_rank`, as wanted, and each user's top list."""
        found, parts = {}, []
        ranks = np.empty(len(self.held), np.int32)
        lists = np.empty((len(self.users), list_length), np.int32)
        if sampled and "score" in methods_of(scorer):
            found["rank"], sampled = sampled.ranks_by_pairs(scorer), None
        if sampled or full:
            for block, scores in catalogue_scores(
                scorer, self.users, self.histories.of, self.order
            ):
                if sampled:
                    parts.append(sampled.ranks_in(block, scores))
                if full:
                    self._rank_block(block.start, scores, ranks, lists)
                progress(block.stop / len(self.users))
        found |= {"rank": np.concatenate(parts)} if parts else {}
        return found | ({"full_rank": ranks} if full else {}), lists

    def _rank_block(self, first: int, scores: Scores, ranks: np.ndarray, lists: np.ndarray) -> None:
        (seen_starts, seen), ties = self.seen, (self.order, self.places)
        for rows, piece in scores.pieces():
            start, stop = first + rows.start, first + rows.stop
            kernels: Any = ranking if isinstance(piece, np.ndarray) else ranking_gpu
            left_out = seen_starts[start : stop + 1], seen, self.absent
            held = self.starts[start : stop + 1], self.held.item
            if not kernels.rank_catalogue(piece, *left_out, *held, *ties, ranks, lists[start:stop]):
                raise FitError(NAN_SCORE)


class RankingJudge(Judge):
    @cached_property
    def validation_exam(self) -> Exam:
        """The test rows play no part in it, nor does an item that first appears in them."""
        exists = (self.item_activity > 0) | self.unseen_items_exist
        return self._exam(self.validated, self.split.train, np.flatnonzero(~exists))

    @cached_property
    def test_exam(self) -> Exam:
        return self._exam(self.tested, self.split.known, np.empty(0, np.intp))

    def _exam(self, held: Interactions, history: Interactions, absent: np.ndarray) -> Exam:
        count = len(self.schema.items)
        order = self.streams.rng("catalogue").permutation(count).astype(np.int32)
        return Exam(held, Histories(history, count, self.streams), absent, order)

    @cached_property
    def validation_lists(self) -> SampledLists:
        untouched = Untouched(self.split.known, self.schema, not self.unseen_items_exist)
        rng = self.streams.rng("validation candidates")
        negatives = untouched.sample(self.validation_exam.users, self.protocol.negatives, rng)
        return SampledLists(self.validated, negatives, rng)

    @cached_property
    def test_lists(self) -> SampledLists:
        known, test, users = self.split.known, self.split.test, self.test_exam.users
        rng = self.streams.rng("test candidates")
        if (given := self.split.negatives) is not None:
            negatives = given[np.searchsorted(test.user[first_rows(test.user)], users)]
        else:
            width = len(self.schema.items)
            pairs = [rows.pairs(width) for rows in (known, test)]
            touched = Interactions(*np.divmod(np.sort(np.concatenate(pairs), kind="stable"), width))
            negatives = Untouched(touched, self.schema).sample(users, self.protocol.negatives, rng)
        return SampledLists(self.tested, negatives, rng)

    def validate(self, scorer: Scorer) -> float:
        full = self.protocol.selected.full
        found, _ = self.validation_exam.rank(scorer, None if full else self.validation_lists, full)
        (ranks,) = found.values()
        return float(self._merits(ranks, self.validated.user).mean())

    def _merits(self, ranks: np.ndarray, users: np.ndarray) -> np.ndarray:
        column = self.protocol.selected
        return column.metric.compute(Ranks(ranks, users), column.k)

    def test(self, scorer: Scorer, progress: Tested = ignore_progress) -> Arrays:
        """With `lists.item`, which a fit keeps only if the sweep says so."""
        exam, rows, full = self.test_exam, self.tested, self.protocol.full
        sampled = self.test_lists if self.protocol.negatives else None
        ranks, lists = exam.rank(scorer, sampled, full, LIST_LENGTH * full, progress)
        arrays = as_evidence(
            user=rows.user,
            item=rows.item,
            activity=self.activity[rows.user],
            item_activity=self.item_activity[rows.item],
            **ranks,
        )
        if full:
            arrays |= count_shown(exam.users, lists, len(self.schema.items))
            arrays["catalogue.count"] = self.item_activity
            arrays["catalogue.users"] = np.array([np.count_nonzero(self.activity)])
            arrays["lists.item"] = lists.ravel()
        return arrays

    @cached_property
    def chance(self) -> tuple[float, float]:
        """That of a random order, simulated."""
        exam = self.validation_exam
        counts, rounds = np.diff(exam.starts), -(-_DRAWS_FOR_CHANCE // len(exam.held))
        others = np.full(len(counts), self.protocol.negatives)
        if self.protocol.selected.full:
            others = len(exam.order) - len(exam.absent) - np.diff(exam.seen[0]) - counts
        owners = np.repeat(np.arange(rounds * len(counts)), np.tile(counts, rounds))
        ahead = self.streams.rng("chance").integers(np.tile(others, rounds)[owners] + 1)
        drawn = Ranks(ahead, owners)
        merits = self._merits(drawn.ranks + drawn.places, owners)
        return float(merits.mean()), float(merits.std() / len(counts) ** 0.5)
