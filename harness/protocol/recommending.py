"""Top lists for any users, as the test makes them: from its histories, in its order of ties."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.contract.base import Scorer
from harness.errors import FitError
from harness.kernels.ranking import rank_catalogue
from harness.protocol.asking import NAN_SCORE, catalogue_scores, on_host, pair_scores
from harness.protocol.judge import Judge
from harness.protocol.ranking import Exam, RankingJudge

_SAMPLED_USERS, _SAMPLED_ITEMS = 4, 256


@dataclass(frozen=True)
class _PairByPair:
    """Asks a rating model in the one way that its test has: for one item a row."""

    scorer: Scorer

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        users, items = np.broadcast_arrays(users, items)
        ratings = pair_scores(self.scorer, users.ravel(), items.reshape(-1, 1))
        return on_host(ratings).reshape(users.shape)


def _test_exam(judge: Judge) -> Exam:
    if not isinstance(judge, RankingJudge):
        judge = RankingJudge(judge.split, judge.schema, judge.protocol, judge.streams)
    return judge.test_exam


class Lister:
    def __init__(self, judge: Judge, scorer: Scorer) -> None:
        self.exam = _test_exam(judge)
        self.scorer = _PairByPair(scorer) if judge.protocol.task == "rating" else scorer

    def scores(self, users: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Rows of the whole catalogue's scores, for ascending `users`."""
        exam = self.exam
        for block, scores in catalogue_scores(self.scorer, users, exam.histories.of, exam.order):
            for rows, piece in scores.pieces():
                yield slice(block.start + rows.start, block.start + rows.stop), on_host(piece)

    def top(self, users: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The items and their scores. `NO_ITEM` ends the list of a user who has too few left."""
        exam, nothing = self.exam, np.empty(0, np.int32)
        lists = np.empty((len(users), min(length, len(exam.order))), np.int32)
        found = np.empty(lists.shape)
        for rows, scores in self.scores(users):
            starts, places = exam.histories.places(users[rows])
            left_out = starts, exam.histories.rows.item[places], exam.absent
            held, ties = (np.zeros_like(starts), nothing), (exam.order, exam.places)
            if not rank_catalogue(scores, *left_out, *held, *ties, nothing, lists[rows]):
                raise FitError(NAN_SCORE)
            found[rows] = np.take_along_axis(scores, lists[rows], axis=1)
        return lists, found


def sample_scores(judge: Judge, scorer: Scorer) -> np.ndarray:
    """A few test users' scores of a few items, the same ones each time."""
    lister = Lister(judge, scorer)
    users, items = lister.exam.users[:_SAMPLED_USERS], lister.exam.order[:_SAMPLED_ITEMS]
    return np.vstack([scores[:, items] for _, scores in lister.scores(users)])
