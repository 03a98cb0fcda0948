"""A user's own model with a search space, and a known best setting."""

import numpy as np

from harness.contract import Params, PlainModel, Range, Selection
from harness.errors import FitError


class Offset(PlainModel):
    """Predicts the mean plus `offset`, so 0 is about the best. `idle` does nothing."""

    class Params(Params):
        offset: float = 1.2
        idle: int | str = 1

    task = "rating"
    space = {"offset": Range(low=-1.5, high=1.5), "idle": Range(low=1, high=1000)}

    def select(self, train, validate):
        self.fit(train)
        scores = []
        for step in range(1, 7):
            self.context.progress(step)
            scores.append(validate(self))
        return Selection({}, max(scores), 6, {"validation": scores})

    def fit(self, train):
        if self.params.offset < -1:
            raise FitError("it diverged")
        self.level = train.ratings.mean() + self.params.offset

    def score(self, users, items):
        return np.full(users.shape, self.level)

    def parameter_count(self):
        return 1
