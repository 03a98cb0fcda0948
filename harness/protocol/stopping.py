"""When training ends: by patience, at its limit, or because a search has pruned it.

Pruning is the median rule. A batch's floor is settled before it runs, from the earlier batches
alone, so that neither packing nor the order of results decides which candidates are pruned.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

_LEADERS = 3
_LEAST_WARM_UP = 2


@dataclass
class Stopper:
    """Follows a fit's validation scores, of which higher is better. Steps may be epochs."""

    limit: int
    patience: int  # steps without a better score
    floor: Sequence[float] = ()
    steps: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    best_step: int = 0
    best_score: float = -np.inf

    def record(self, step: int, loss: float, score: float) -> bool:
        """Whether this score is the best so far."""
        self.steps.append(step)
        self.losses.append(loss)
        self.scores.append(score)
        if better := score > self.best_score:
            self.best_step, self.best_score = step, score
        return better

    @property
    def last_step(self) -> int:
        """Where it ends, unless the score improves again."""
        return min(self.best_step + self.patience, self.limit)

    @property
    def ran_its_course(self) -> bool:
        return bool(self.steps) and self.steps[-1] >= self.last_step

    @property
    def pruned(self) -> bool:
        return bool(self.steps) and not self.ran_its_course and is_hopeless(self.scores, self.floor)

    @property
    def done(self) -> bool:
        return self.ran_its_course or self.pruned

    @property
    def hit_cap(self) -> bool:
        """Whether the limit ended it before its patience did."""
        return self.ran_its_course and self.steps[-1] - self.best_step < self.patience

    @property
    def curve(self) -> dict[str, list[float]]:
        return {"loss": self.losses, "validation": self.scores}


def still_improving(scores: Sequence[float]) -> bool:
    """Whether the last score is the best."""
    return len(scores) > 0 and int(np.argmax(scores)) == len(scores) - 1


def median_floor(curves: Sequence[np.ndarray]) -> tuple[float, ...]:
    """After each validation, the median of the curves' best scores so far. Higher is better.

    A strong penalty starts slowly and often wins. So there is no floor for the first quarter of the
    longest curve, and it is never above where any of the best three curves stood.
    """
    if len(curves) < _LEADERS:
        return ()
    longest = max(map(len, curves))
    padded = [np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves]
    best = np.maximum.accumulate(padded, axis=1)
    leaders = best[np.argsort(best[:, -1], kind="stable")[-_LEADERS:]]
    floor = np.minimum(np.median(best, axis=0), leaders.min(axis=0))
    floor[: max(_LEAST_WARM_UP, longest // 4)] = -np.inf
    return tuple(floor.tolist())


def is_hopeless(scores: Sequence[float], floor: Sequence[float]) -> bool:
    """Past its end, the floor stays at its last value."""
    return bool(floor) and max(scores) < floor[min(len(scores), len(floor)) - 1]
