"""Another tool's lists, as a scorer: a listed item scores by its place, and any other lowest."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from harness.contract import History, Params, PlainModel
from harness.system.digests import digest


@dataclass(frozen=True, eq=False)
class Lists:
    """One repeat's, without the users' histories. User n has `items[starts[n] : starts[n + 1]]`."""

    starts: np.ndarray
    items: np.ndarray
    places: np.ndarray  # lower is better, and items that tie have the same
    depth: int  # how far every test user's list is known
    file_digest: str

    @property
    def digest(self) -> str:
        return digest(self.file_digest, self.starts, self.items, self.places, self.depth)

    def score_catalogue(self, history: History) -> np.ndarray:
        scores = np.full((len(history), history.item_count), -np.inf, np.float32)
        for row, user in zip(scores, history.users, strict=True):
            own = slice(*self.starts[user : user + 2])
            row[self.items[own]] = -self.places[own]
        return scores


class OutsideParams(Params):
    lists: Annotated[str, Field(coerce_numbers_to_str=True)] = ""  # with {dataset} and {repeat}
    list_length: PositiveInt | None = None  # what the tool was asked for: a shorter list is whole
    drop_training_items: bool = False  # for a tool that recommends what a user already has


class Outside(PlainModel):
    """Declares the parameters. Nothing is trained, and a fit's `Lists` are tested in its place."""

    Params = OutsideParams
    cost = 0.01
