"""All that Optuna is asked. Each question gets a new study, made from the results so far, so the
answer depends on nothing else and there is no state to save."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState, create_trial

from harness.config.space import Dimension, Range, Space

_RANDOM_UNTIL = 6  # results; below the default batch, so that the second batch is already guided
_BEST_SHARE = 0.25
FEWEST_FOR_IMPORTANCE = 6


@dataclass(frozen=True)
class Observation:
    values: dict[str, Any]
    score: float | None  # higher is better; None for a failure


def propose(
    space: Space, seen: Sequence[Observation], count: int, seed: int
) -> list[dict[str, Any]]:
    """TPE. It takes the batch's earlier proposals for bad ones, which spreads the batch out."""
    sampler = optuna.samplers.TPESampler(
        seed=seed % 2**32, n_startup_trials=_RANDOM_UNTIL, multivariate=True, constant_liar=True
    )
    with _study(space, seen, sampler) as study:
        asked = [study.ask(_distributions(space)).params for _ in range(count)]
    return [
        {name: at[name] if isinstance(d, Range) else d[at[name]] for name, d in space.items()}
        for at in asked
    ]


def importances(space: Space, seen: Sequence[Observation]) -> dict[str, float]:
    """PED-ANOVA's share for each parameter. Empty if there are too few distinct scores."""
    with _study(space, seen) as study:
        scores = {trial.value for trial in study.trials if trial.value is not None}
        if len(scores) < FEWEST_FOR_IMPORTANCE:
            return {}
        evaluator = PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
        return get_param_importances(study, evaluator=evaluator)


@contextmanager
def _study(
    space: Space, seen: Sequence[Observation], sampler: optuna.samplers.BaseSampler | None = None
) -> Iterator[optuna.Study]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for observation in seen:
            place = {name: _place(observation.values[name], d) for name, d in space.items()}
            if None in place.values():  # the starting setting may lie outside the space
                continue
            # TPE ignores a FAIL and would return to it. It ranks a PRUNED one last.
            state = TrialState.PRUNED if observation.score is None else TrialState.COMPLETE
            study.add_trial(
                create_trial(
                    state=state,
                    value=observation.score,
                    params=place,
                    distributions=_distributions(space),
                )
            )
        with warnings.catch_warnings(action="ignore"):
            yield study
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    """Choices go by their positions, since Optuna takes no list for a value."""
    found: dict[str, BaseDistribution] = {}
    for name, d in space.items():
        if not isinstance(d, Range):
            found[name] = CategoricalDistribution(range(len(d)))
        elif d.whole:
            found[name] = IntDistribution(int(d.low), int(d.high), d.log)
        else:
            found[name] = FloatDistribution(d.low, d.high, d.log)
    return found


def _place(value: Any, dimension: Dimension) -> Any:
    if not isinstance(dimension, Range):
        return dimension.index(value) if value in dimension else None
    inside = isinstance(value, int | float) and dimension.low <= value <= dimension.high
    return value if inside and not (dimension.whole and value % 1) else None
