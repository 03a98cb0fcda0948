"""Divides a data set's interactions into training, validation and test rows."""

from dataclasses import dataclass

import numpy as np

from harness.config.sweep import Protocol
from harness.data.dataset import Dataset
from harness.data.schema import Interactions
from harness.errors import InputError
from harness.protocol.streams import Streams

FEWEST_INTERACTIONS = 3  # one each to train, validate and test


@dataclass(frozen=True)
class Split:
    train: Interactions
    validation: Interactions
    known: Interactions  # training and validation rows together
    test: Interactions


def settle_protocol(protocol: Protocol, dataset: Dataset, name: str) -> tuple[Protocol, list[str]]:
    """The protocol with its split decided for this data set, and notes on the users left out."""
    timed = dataset.interactions.time is not None
    split = protocol.split or ("latest" if timed else "random")
    if split == "latest" and not timed:
        raise InputError(f"{name} has no times, so split: latest cannot work. Use split: random.")
    short, crowded = _untestable(dataset, protocol)
    reasons = {
        f"have under {FEWEST_INTERACTIONS} interactions": int(short.sum()),
        f"leave under {protocol.candidates} items untouched": int(crowded.sum()),
    }
    notes = [f"{count:,} users {reason}" for reason, count in reasons.items() if count]
    if (short | crowded).all():
        advice = "Lower protocol.candidates." if crowded.any() else "Use more data."
        raise InputError(f"No user of {name} can be tested: {' and '.join(notes)}. {advice}")
    notes = [f"{note}, so they are trained on but not tested" for note in notes]
    return protocol.model_copy(update={"split": split}), notes


def _untestable(dataset: Dataset, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the users with too few interactions, and of others with too few untouched items."""
    counts = np.bincount(dataset.interactions.user, minlength=len(dataset.schema.users))
    short = counts < FEWEST_INTERACTIONS
    return short, ~short & (len(dataset.schema.items) - counts < protocol.candidates)


def make_split(dataset: Dataset, protocol: Protocol, streams: Streams) -> Split:
    tested = ~np.logical_or(*_untestable(dataset, protocol))
    latest = protocol.split == "latest"

    def hold_out(rows: Interactions, purpose: str) -> tuple[Interactions, Interactions]:
        held = _one_per_user(rows, latest, streams.lots(purpose, rows.user, rows.item))
        held &= tested[rows.user]
        return rows.take(~held), rows.take(held)

    known, test = hold_out(dataset.interactions, "test split")
    train, validation = hold_out(known, "validation split")
    return Split(train, validation, known, test)


def _one_per_user(rows: Interactions, latest: bool, lots: np.ndarray) -> np.ndarray:
    """A mask of each user's row with the highest lot, among the latest rows or among all."""
    starts = np.flatnonzero(np.diff(rows.user, prepend=-1))
    counts = np.diff(starts, append=len(rows))

    def highest(values: np.ndarray) -> np.ndarray:
        return values == np.repeat(np.maximum.reduceat(values, starts), counts)

    if latest and rows.time is not None:
        tied = highest(rows.time)
        return tied & highest(lots * tied)
    return highest(lots)
