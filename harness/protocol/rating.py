"""Scores a trained model on one repeat of the rating task."""

from functools import cached_property

import numpy as np

from harness.contract.base import Scorer
from harness.data.schema import Interactions
from harness.errors import FitError
from harness.metrics import Evidence, first_rows
from harness.protocol.asking import NAN_SCORE, blocks, on_host, pair_scores
from harness.protocol.judge import Arrays, Judge, Tested, as_evidence, ignore_progress


class RatingJudge(Judge):
    def validate(self, scorer: Scorer) -> float:
        rows = self.validated
        return self._merit(predict(scorer, rows, self.split.train) - rows.ratings)

    def _merit(self, errors: np.ndarray) -> float:
        return -self.protocol.selected.value(Evidence(_by_user(errors, self.validated.user)))

    def test(self, scorer: Scorer, progress: Tested = ignore_progress) -> Arrays:
        rows = self.tested
        arrays = _by_user(predict(scorer, rows, self.split.known) - rows.ratings, rows.user)
        return arrays | as_evidence(activity=self.activity[arrays["evidence.user"]])

    @cached_property
    def chance(self) -> tuple[float, float]:
        """That of predicting the mean."""
        errors = self.split.train.ratings.mean(dtype=float) - self.validated.ratings
        return self._merit(errors), float(np.abs(errors).std() / len(errors) ** 0.5)


def predict(scorer: Scorer, rows: Interactions, train: Interactions) -> np.ndarray:
    """Ratings for `rows`, clipped to the range of those in `train`."""
    asked = (rows.take(np.arange(block.start, block.stop)) for block in blocks(len(rows), 1))
    parts = (pair_scores(scorer, part.user, part.item[:, None], part.time) for part in asked)
    ratings = np.concatenate([on_host(part)[:, 0].astype(float) for part in parts])
    if np.isnan(ratings).any():
        raise FitError(NAN_SCORE)
    if np.isinf(ratings).any():  # clipping would hide it
        raise FitError("the model predicted an infinite rating. Lower its learning rate")
    return ratings.clip(train.ratings.min(), train.ratings.max())


def _by_user(errors: np.ndarray, users: np.ndarray) -> Arrays:
    """Each user's number of rows, and the sums of their errors."""
    starts = first_rows(users)
    return as_evidence(
        user=users[starts],
        count=np.diff(starts, append=len(users)).astype(np.int32),
        squared_error=np.add.reduceat(errors**2, starts),
        absolute_error=np.add.reduceat(np.abs(errors), starts),
    )
