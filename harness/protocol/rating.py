"""Scores a trained model on one repeat of the rating task."""

import numpy as np
import torch

from harness.contract import Scorer
from harness.data.schema import Interactions
from harness.errors import FitError
from harness.protocol.judge import Judge, blocks, checked_scores
from harness.protocol.metrics import error_metric, first_rows


class RatingJudge(Judge):
    def validate(self, scorer: Scorer) -> float:
        evidence = _errors(scorer, self.split.validation, self.split.train)
        return -error_metric(self.protocol.select, evidence)

    def test(self, scorer: Scorer) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        evidence = _errors(scorer, self.split.test, self.split.known)
        evidence["activity"] = self.activity[evidence["user"]]
        return {name: error_metric(name, evidence) for name in self.protocol.metrics}, evidence


def predict(scorer: Scorer, rows: Interactions, train: Interactions) -> np.ndarray:
    """Ratings for `rows`, clipped to the range of those in `train`."""
    parts = [checked_scores(scorer, rows.user[b], rows.item[b, None]) for b in blocks(len(rows), 1)]
    ratings = torch.cat(parts)[:, 0].cpu().numpy().astype(float)
    if np.isinf(ratings).any():  # clipping would hide it
        raise FitError("the model predicted an infinite rating. Lower its learning rate")
    return ratings.clip(train.ratings.min(), train.ratings.max())


def _errors(scorer: Scorer, rows: Interactions, train: Interactions) -> dict[str, np.ndarray]:
    """Each user's number of rows, and the sums of their errors."""
    errors = predict(scorer, rows, train) - rows.ratings
    starts = first_rows(rows.user)
    return {
        "user": rows.user[starts],
        "count": np.diff(starts, append=len(rows)).astype(np.int32),
        "squared_error": np.add.reduceat(errors**2, starts),
        "absolute_error": np.add.reduceat(np.abs(errors), starts),
    }
