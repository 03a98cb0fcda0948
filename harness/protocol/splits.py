"""Divides a data set's interactions into training, validation and test rows."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from harness.config.protocol import Protocol
from harness.data.dataset import Dataset
from harness.data.schema import Interactions
from harness.data.temporal import TEST_SHARE, cut_by_share, settle_cut
from harness.errors import InputError
from harness.metrics import first_rows
from harness.protocol.history import VALIDATION_DRAW
from harness.protocol.streams import Streams

VALIDATION_SHARE = 0.1  # of the rows that the test leaves
_FEWEST_RATINGS = 10
_FEWEST_INTERACTIONS = 3  # of a user: one each to train, validate and test
# By default, validation on the full catalogue scores so many pairs, and at least so many users.
_VALIDATED_PAIRS, _FEWEST_VALIDATED = 50_000_000, 2000


@dataclass(frozen=True)
class Split:
    train: Interactions
    validation: Interactions
    known: Interactions  # all the rows on the training side, for a refit
    test: Interactions
    negatives: np.ndarray | None = None  # the test items' negatives, where they are given


def settle_protocol(protocol: Protocol, dataset: Dataset, name: str) -> tuple[Protocol, list[str]]:
    """The protocol with its split decided for this data set, and notes on the users left out."""
    rows, given = dataset.interactions, dataset.test is not None
    by_time = protocol.task == "ranking" and rows.time is not None
    split = protocol.split or ("given" if given else "latest" if by_time else "random")
    if split in ("latest", "temporal") and rows.time is None:
        raise InputError(
            f"{name} has no times, so split: {split} cannot work. Use split: random, or name their "
            "column, as columns: {time: ...}."
        )
    if (split == "given") != given:
        raise InputError(f"{name}: split: given and the keys train and test only go together.")
    tested = 0 if dataset.test is None else dataset.test.sum()
    if given and not tested:
        raise InputError(f"{name}: every test row is also a training row.")
    if dataset.validation is not None and not dataset.validation.any():
        raise InputError(f"{name}: every validation row is also a training row.")
    changes: dict[str, object] = {"split": split}
    if dataset.negatives is not None and protocol.negatives:
        # Pooled over a user's several test items, they may be too many to draw for validation.
        one_each = len(dataset.negatives) == tested
        changes["candidates"] = dataset.negatives.shape[1] if one_each else protocol.negatives
    if split == "temporal":
        known = dataset.cut
        changes["cut"] = settle_cut(protocol.cut, _times(rows), name) if known is None else known
    protocol = protocol.changed(f"{name}: protocol", changes)
    if protocol.validation_users is None:
        sample = max(_FEWEST_VALIDATED, _VALIDATED_PAIRS // len(dataset.schema.items))
        large = protocol.selected.full and sample < len(dataset.schema.users)
        protocol = protocol.changed(name, {"validation_users": sample if large else "all"})

    if protocol.task == "rating":
        if rows.rating is None:
            raise InputError(
                f"{name} has no ratings. Name their column, as columns: {{rating: ...}}."
            )
        if (len(rows) if dataset.test is None else (~dataset.test).sum()) < _FEWEST_RATINGS:
            raise InputError(f"{name} has under {_FEWEST_RATINGS} ratings, too few to split.")
    if split == "temporal":
        return protocol, _check_temporal(dataset, protocol, name)
    return protocol, _check_ranking(dataset, protocol, name) if protocol.task == "ranking" else []


def _check_temporal(dataset: Dataset, protocol: Protocol, name: str) -> list[str]:
    rows, split = dataset.interactions, _split_in_time(dataset, protocol)
    ranks = protocol.task == "ranking"
    who = " of a user who has earlier rows and enough untouched items" * ranks
    for purpose, held in ("test", split.test), ("validation", split.validation):
        if not len(held):
            raise InputError(
                f"{name}: the cut in time leaves no {purpose} row{who}. Set protocol.cut, "
                f"{'lower protocol.candidates, ' * ranks}or use another split."
            )
    cut = cast(int, protocol.cut)
    notes = [f"the {len(rows) - len(split.known):,} rows from time {cut} on are held out"]
    late = np.unique(rows.user[_times(rows) >= cut])
    new = np.setdiff1d(late, split.known.user[first_rows(split.known.user)]).size
    crowded = len(late) - new - len(first_rows(split.test.user))
    for count, reason in (
        (new, "have no row before the cut"),
        (crowded, f"leave under {protocol.negatives} items untouched"),
    ):
        if count and ranks:
            notes.append(f"{count:,} of their {len(late):,} users {reason}, and are not tested")
    return notes


def _check_ranking(dataset: Dataset, protocol: Protocol, name: str) -> list[str]:
    rows, notes = dataset.interactions, []
    short, crowded = _left_out(rows, dataset, protocol, _FEWEST_INTERACTIONS)
    validated, tested = _testable_users(dataset, protocol)
    reasons = {
        f"have under {_FEWEST_INTERACTIONS} interactions": short,
        f"leave under {protocol.negatives} items untouched": crowded,
    }
    if dataset.test is not None:
        users = np.unique(rows.user[dataset.test])
        if count := len(users) - tested[users].sum():
            notes.append(f"{count:,} users leave under {protocol.negatives} items untouched")
        tested = tested[users]
    else:
        notes = [f"{mask.sum():,} users {reason}" for reason, mask in reasons.items() if mask.any()]
    if not (validated.any() and tested.any()):
        why = " and ".join(notes) or "none has two training rows and enough untouched items"
        advice = (
            "Lower protocol.candidates, or set it to all." if crowded.any() else "Use more data."
        )
        raise InputError(f"No user of {name} can be tested: {why}. {advice}")
    return [f"{note}, so they are trained on but not tested" for note in notes]


def _left_out(
    rows: Interactions, dataset: Dataset, protocol: Protocol, fewest: int, items: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the users with too few rows, and of the others with too few untouched items."""
    counts = np.bincount(rows.user, minlength=len(dataset.schema.users))
    short = counts < fewest
    return short, ~short & ((items or len(dataset.schema.items)) - counts < protocol.negatives)


def _testable_users(dataset: Dataset, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """For ranking, masks of the users who can be validated and of those who can be tested."""

    def kept(rows: Interactions, fewest: int) -> np.ndarray:
        short, crowded = _left_out(rows, dataset, protocol, fewest)
        return ~(short | crowded)

    rows = dataset.interactions
    if dataset.test is None:
        users = kept(rows, _FEWEST_INTERACTIONS)
        return users, users
    fewest = _FEWEST_INTERACTIONS - 1 if dataset.validation is None else 1
    validated = kept(rows.take(~dataset.test), fewest)
    if dataset.validation is not None:
        validated &= np.bincount(rows.user[dataset.validation], minlength=len(validated)) > 0
    return validated, kept(rows, fewest=0) | (dataset.negatives is not None)


def make_split(dataset: Dataset, protocol: Protocol, streams: Streams) -> Split:
    """Validation rows are carved from the training side in the way that the test rows were."""
    if protocol.split == "temporal":
        return _split_in_time(dataset, protocol)
    everything = dataset.interactions
    ranks, latest = protocol.task == "ranking", protocol.split != "random"
    if ranks:
        validated, testable = _testable_users(dataset, protocol)

    def held_out(rows: Interactions, purpose: str, share: float) -> np.ndarray:
        lots = streams.lots(purpose, rows.user, rows.item)
        if ranks:
            return _one_per_user(rows, latest, lots) & validated[rows.user]
        count = max(1, round(share * len(rows)))
        return lots < np.partition(lots, count)[count]

    tested = dataset.test
    if tested is None:
        tested = held_out(everything, "test split", TEST_SHARE)
    known = everything.take(~tested)
    if dataset.validation is None:
        held = scored = held_out(known, VALIDATION_DRAW, VALIDATION_SHARE)
    else:
        held = dataset.validation[~tested]
        scored = held & validated[known.user] if ranks else held
    test = everything.take(tested & testable[everything.user] if ranks else tested)
    return Split(known.take(~held), known.take(scored), known, test, dataset.negatives)


def _times(rows: Interactions) -> np.ndarray:
    assert rows.time is not None
    return rows.time


def _split_in_time(dataset: Dataset, protocol: Protocol) -> Split:
    """Nothing is drawn, so every repeat has the same rows."""

    def divide(rows: Interactions, cut: int) -> tuple[Interactions, Interactions]:
        held = _times(rows) >= cut
        before = rows.take(~held)
        if protocol.task == "ranking":
            new = _left_out(before, dataset, protocol, fewest=1)[0]
            so_far = int(np.count_nonzero(np.bincount(rows.item)))  # later items are no negatives
            crowded = _left_out(rows, dataset, protocol, 0, so_far)[1]
            held &= ~(new | crowded)[rows.user]
        return before, rows.take(held)

    known, test = divide(dataset.interactions, cast(int, protocol.cut))
    train, validation = divide(known, cut_by_share(_times(known), VALIDATION_SHARE))
    return Split(train, validation, known, test)


def _one_per_user(rows: Interactions, latest: bool, lots: np.ndarray) -> np.ndarray:
    """A mask of each user's row with the highest lot, among the latest rows or among all."""
    starts = first_rows(rows.user)
    counts = np.diff(starts, append=len(rows))

    def highest(values: np.ndarray) -> np.ndarray:
        return values == np.repeat(np.maximum.reduceat(values, starts), counts)

    if latest and rows.time is not None:
        tied = highest(rows.time)
        return tied & highest(lots * tied)
    return highest(lots)
