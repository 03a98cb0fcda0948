"""First guesses at what a fit costs on one core, from what its model declares."""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, cast

import numpy as np

from harness.config.protocol import Protocol
from harness.contract import Model, Params, PlainModel
from harness.contract.base import nearest_definitions
from harness.data.dataset import Dataset
from harness.data.schema import Schema
from harness.errors import InputError
from harness.planning.ids import selects
from harness.protocol.splits import TEST_SHARE, VALIDATION_SHARE, make_split
from harness.protocol.streams import Streams

# The harness's own share of a fit, in microseconds.
_FIT = 8000  # whatever its size: setting up, and storing the result
_SPLIT_ROW = 0.1
_RANKED_PAIR = 0.0005
_TOP_LIST = 8
_SAMPLED_PAIR = 0.02
_DRAWN_NEGATIVE = 0.05
_RATED_ROW = 0.1

_SCATTERED = 3  # a sampled item's score takes this many times as long as one among the catalogue's
_VALUES_TRIED = 6  # by a model that chooses a parameter which is left open
_OWN_VALIDATIONS = 20  # by any other `select`


class Scored(NamedTuple):
    """How many users are validated and tested, or for the rating task, how many rows."""

    validated: int = 0
    tested: int = 0


@dataclass(frozen=True)
class Effort:
    """A fit's passes over its rows: to select on validation data, and then for the test."""

    selecting: int
    validations: int
    final: int


@dataclass(frozen=True)
class Evaluation:
    """In seconds."""

    setup: float = 0
    validation: float = 0  # one
    test: float = 0


def declared(model: type[Model], method: str, *arguments: Any) -> float:
    """The amount that one of a model's class methods gives."""
    try:
        if 0 <= (amount := float(getattr(model, method)(*arguments))) < inf:
            return amount
        problem = f"it gave {amount}"
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    raise InputError(f"{model.__name__}.{method} must give a number, 0 or more: {problem}")


def count_scored(dataset: Dataset, protocol: Protocol) -> Scored:
    users, rows = len(dataset.schema.users), len(dataset.interactions)
    counts = [users] * 2
    if protocol.task == "rating":
        counts = [int(rows * VALIDATION_SHARE), int(rows * TEST_SHARE)]
    elif protocol.split in ("temporal", "given"):  # these may leave most users out
        split = make_split(dataset, protocol, Streams(0, 0))
        counts = [len(np.unique(part.user)) for part in (split.validation, split.test)]
    for n, sample in enumerate([protocol.validation_users, protocol.test_users]):
        if isinstance(sample, int):
            each = counts[n] / users if protocol.task == "rating" else 1
            counts[n] = min(counts[n], int(sample * each))
    return Scored(*counts)


def guess_effort(model: type[Model], params: Params, refit: bool, contested: bool) -> Effort:
    """Training that stops early is taken to be at its best halfway to its limit."""
    values = dict(params)
    if not issubclass(model, PlainModel):
        limit, patience = values["epochs"], values["patience"]
        if patience is None:
            return Effort(limit, 1, limit * refit) if contested else Effort(0, 0, limit)
        best = (limit + 1) // 2
        return Effort(min(best + patience, limit), min(best + patience, limit), best * refit)

    passes = int(declared(model, "passes", params.model_copy(deep=True)))
    fields = type(params).model_fields
    optional = [name for name in model.space if name in fields and fields[name].default is None]
    if selects(model) and any(values[name] is None for name in optional):
        return Effort(_VALUES_TRIED * passes, _VALUES_TRIED, passes)
    if selects(model) and not optional:
        best = (passes + 1) // 2
        return Effort(best, min(best, _OWN_VALIDATIONS), best)
    return Effort(passes, 1, passes * refit) if contested else Effort(0, 0, passes)


def guess_evaluation(
    model: type[Model], protocol: Protocol, scored: Scored, given: tuple[Params, Schema, int]
) -> Evaluation:
    """`given` is what the model's own guesses take."""
    _, schema, interactions = given
    pair, items = declared(model, "pair_cost", *given), len(schema.items)
    setup = _FIT + interactions * _SPLIT_ROW
    if protocol.task == "rating":
        validation = test = _SCATTERED * pair + _RATED_ROW
    else:
        full = items * (pair + _RANKED_PAIR)
        sampled = protocol.negatives * _SAMPLED_PAIR
        by_pairs = "score" in nearest_definitions(cast(type, model), "score", "score_catalogue")
        scoring = _SCATTERED * protocol.negatives * pair if by_pairs else items * pair
        validation = full if protocol.selected.full else sampled + scoring
        test = sampled + protocol.negatives * _DRAWN_NEGATIVE
        test += full + _TOP_LIST + scoring * by_pairs if protocol.full else scoring
    return Evaluation(setup / 1e6, validation * scored.validated / 1e6, test * scored.tested / 1e6)
