"""Tells a fit that has collapsed from one that had nothing to learn, on validation data alone.

A score at chance is honest on noise, on a handful of users, and after a few steps. So it counts
against a fit only where the simplest of models does far better, or where the fit's scores are flat.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from harness.contract import Scorer
from harness.contract.base import PairScorer
from harness.protocol.asking import on_host, pair_scores
from harness.protocol.judge import Judge

_NOISE, _PLAIN_SIGNAL = 4, 12  # in standard errors of the score at chance
_FEWEST_STEPS = 250
_SAMPLE = 32  # users, and items
_DAMPING = 10  # rows


@dataclass(frozen=True)
class _Offsets:
    users: np.ndarray
    items: np.ndarray

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.users[users] + self.items[items]


class Watch:
    """Its verdicts are the cause of a collapse, or None."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.ranks = judge, judge.protocol.task == "ranking"

    def after_selection(self, scorer: PairScorer, score: float, steps: int) -> str | None:
        """`score` is the best that the fit has had, in all its `steps`."""
        if self._beats_chance(score, _NOISE):
            return None
        # On noise a constant is the best rating. It is no ranking, since ties count against it.
        if self._is_flat(scorer) and (self.ranks or self._beats_chance(self._simplest, 1)):
            return "it gave the same score to most items"
        if steps >= _FEWEST_STEPS and self._beats_chance(self._simplest, _PLAIN_SIGNAL):
            simplest = "popularity" if self.ranks else "the users' and items' means"
            return (
                f"its validation {self._shown(score)} was no better than chance "
                f"({abs(self.judge.chance[0]):.3g}), where {simplest} got {abs(self._simplest):.3g}"
            )
        return None

    def after_refit(self, scorer: PairScorer, selected: float, steps: int) -> str | None:
        """A refit has trained on the validation rows, so it should do well on them."""
        score, (chance, error) = self.judge.validate(scorer), self.judge.chance
        lost = score < min((chance + selected) / 2, selected - _NOISE * error)
        if lost and self._beats_chance(selected, _NOISE):
            return f"its refit fell to a validation {self._shown(score)}, from {abs(selected):.3g}"
        cause = self.after_selection(scorer, score, steps)
        return cause and f"after its refit, {cause}"

    def _shown(self, score: float) -> str:
        return f"{self.judge.protocol.select} of {abs(score):.3g}"

    def _beats_chance(self, score: float, errors: float) -> bool:
        chance, error = self.judge.chance
        return score > chance + errors * error

    def _is_flat(self, scorer: PairScorer) -> bool:
        """Whether, for most users, most items share one score."""
        users, items = (
            np.linspace(0, len(side) - 1, min(_SAMPLE, len(side))).astype(np.int32)
            for side in (self.judge.schema.users, self.judge.schema.items)
        )
        pairs = users.repeat(len(items)), np.tile(items, len(users))[:, None]
        scores = on_host(pair_scores(scorer, *pairs)).reshape(len(users), -1)
        commonest = [np.unique(row, return_counts=True)[1].max() for row in scores]
        return bool(np.median(commonest) > max(1, len(items) / 2))

    @cached_property
    def _simplest(self) -> float:
        """The validation score of popularity, or of the mean rating with damped offsets."""
        rows, schema = self.judge.split.train, self.judge.schema
        users, items = len(schema.users), len(schema.items)
        if self.ranks:
            counts = np.bincount(rows.item, minlength=items)
            return self.judge.validate(cast(Scorer, _Offsets(np.zeros(users), counts)))

        def offsets(ids: np.ndarray, errors: np.ndarray, count: int) -> np.ndarray:
            return np.bincount(ids, errors, count) / (np.bincount(ids, minlength=count) + _DAMPING)

        mean = rows.ratings.mean(dtype=float)
        of_items = mean + offsets(rows.item, rows.ratings - mean, items)
        of_users = offsets(rows.user, rows.ratings - of_items[rows.item], users)
        return self.judge.validate(cast(Scorer, _Offsets(of_users, of_items)))
