"""Reads the files of the model `outside`, and refuses lists that were made for another split."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from harness.baselines.outside import Lists, OutsideParams
from harness.data.dataset import Dataset
from harness.data.files import File
from harness.data.own.recommendations import Recommendations, read_recommendations
from harness.data.schema import Interactions
from harness.errors import InputError
from harness.planning.fits import Fit, Recipe
from harness.protocol.judge import Judge
from harness.protocol.ranking import RankingJudge
from harness.protocol.splits import make_split
from harness.protocol.streams import Streams

_SURE_HITS = 25  # where chance gives so many, it gives none less than once in 10¹⁰
_FEWEST_SIGNS = 3
_ADVICE = "Make each repeat's lists from its own folder of `python -m harness.export --splits`."


def as_file_name(dataset: str) -> str:
    return re.sub(r"[%/\\\x00-\x1f]", lambda sign: f"%{ord(sign[0]):02X}", dataset)


def lists_path(template: str, base: Path, dataset: str, repeat: int) -> Path:
    values = {"{dataset}": as_file_name(dataset), "{repeat}": str(repeat)}
    name = re.sub(r"\{dataset\}|\{repeat\}", lambda key: values[key[0]], template)
    return base / Path(name).expanduser()


def outside_fits(
    recipe: Recipe, dataset: Dataset, repeats: int, base: Path
) -> tuple[list[Fit], list[str]]:
    """A fit for each repeat, and notes. The ids have the files' content, and not their names."""
    reader = _Reader(recipe, dataset, repeats)
    found = reader.read(base)
    params = recipe.params.model_copy(update={"lists": ""})
    recipe = replace(recipe, params=params, keep=frozenset(["lists"] if recipe.keep else []))
    return [Fit(recipe, n, lists=lists) for n, lists in enumerate(found)], reader.notes(found)


class _Reader:
    def __init__(self, recipe: Recipe, dataset: Dataset, repeats: int) -> None:
        self.recipe, self.dataset, self.repeats = recipe, dataset, repeats
        self.params, self.count = cast(OutsideParams, recipe.params), len(dataset.schema.items)
        self.tests = cache(self._test_pairs)

    def read(self, base: Path) -> list[Lists]:
        """By repeat."""
        recipe, found, firsts = self.recipe, [], dict[str, int]()
        where = f"{recipe.label} on {recipe.dataset}"
        if not self.params.lists:
            raise InputError(f'{where} needs its files: params: {{lists: "bpr-{{repeat}}.tsv"}}.')
        if recipe.contested or not recipe.protocol.full:
            raise InputError(
                f"{where}: lists have no validation score, so they cannot be part of a grid."
                if recipe.contested
                else f"{where}: lists give only metrics of the full catalogue, and full is false."
            )
        for repeat in range(self.repeats):
            try:
                file = File(lists_path(self.params.lists, base, recipe.dataset, repeat))
                first = firsts.setdefault(content := file.digest(), repeat)
                if first < repeat and not np.array_equal(self.tests(first), self.tests(repeat)):
                    raise InputError(
                        f"{file.origin} has the lists of repeat {first}, whose test rows are "
                        f"others. Put {{repeat}} in the path, or set repeats: 1. {_ADVICE}"
                    )
                found.append(self._lists(file, content, repeat))
            except InputError as error:
                raise InputError(f"{where}, repeat {repeat}: {error}") from None
        return found

    def notes(self, found: list[Lists]) -> list[str]:
        protocol, depth = self.recipe.protocol, min(lists.depth for lists in found)
        notes = ["its lists give no sampled metric"] * bool(protocol.negatives)
        if depth < max(protocol.k):
            notes.append(
                f"its shortest list has {depth} items outside the user's history, so it has no "
                "metric at a larger cutoff. Make longer lists or, if the tool had no more to "
                "recommend, give the length that it was asked for as list_length"
            )
        return notes

    def _judge(self, repeat: int) -> Judge:
        protocol, streams = self.recipe.protocol, Streams(self.recipe.seed, repeat)
        split = make_split(self.dataset, protocol, streams)
        return RankingJudge(split, self.dataset.schema, protocol, streams)

    def _test_pairs(self, repeat: int) -> np.ndarray:
        return self._judge(repeat).split.test.pairs(self.count)

    def _among(self, rows: Interactions, others: Interactions) -> np.ndarray:
        return np.isin(rows.pairs(self.count), others.pairs(self.count), assume_unique=True)

    def _lists(self, file: File, content: str, repeat: int) -> Lists:
        judge, schema = self._judge(repeat), self.dataset.schema
        given, users = read_recommendations(file, schema), np.unique(judge.tested.user)
        known = self._among(given.rows, judge.split.known)
        self._check_history(given, known, judge, file.origin)
        kept = ~known & np.isin(given.rows.user, users)
        rows, places = given.rows.take(kept), given.places[kept].astype(np.int32)
        starts = np.searchsorted(rows.user, np.arange(len(schema.users) + 1))

        lengths, left = np.diff(starts)[users], self.count - judge.activity[users]
        listed = np.bincount(given.rows.user, minlength=len(schema.users))[users]
        absent = users[listed == 0]
        if len(absent) and (not self.params.list_length or 2 * len(absent) > len(users)):
            raise InputError(
                f"{file.origin} has no list for {len(absent):,} of the {len(users):,} test users, "
                f"such as {schema.users.ids[absent[0]]!r}. Give each one a list. If the tool had "
                "nothing for a few, give the length that it was asked for as list_length."
            )
        if (self.params.list_length or 0) > listed.max() and (lengths < left)[listed.argmax()]:
            raise InputError(f"list_length is {self.params.list_length}, and no list is that long.")
        chance = (lengths / left)[np.searchsorted(users, judge.tested.user)].sum()
        if chance > _SURE_HITS and not self._among(rows, judge.tested).any():
            raise InputError(
                f"{file.origin} has no user's test item, where random lists would have about "
                f"{chance:,.0f}. So the tool had the test rows among its training rows. {_ADVICE}"
            )
        reach = lengths + ((self.params.list_length or 0) - listed).clip(min=0)
        depth = int(reach[lengths < left].min(initial=np.iinfo(np.int32).max))
        return Lists(starts, rows.item, places, depth, content)

    def _check_history(
        self, given: Recommendations, known: np.ndarray, judge: Judge, origin: str
    ) -> None:
        """A repeat's test items are in another repeat's histories, and lists tend to have them."""
        schema, rows = self.dataset.schema, given.rows.take(known)
        trained = rows.take(self._among(rows, judge.split.train))
        if len(trained) and not self.params.drop_training_items:
            user, item = schema.users.ids[trained.user[0]], schema.items.ids[trained.item[0]]
            raise InputError(
                f"{origin} recommends {len(trained):,} items that are in their user's training "
                f"rows, such as {item!r} to {user!r}, so it seems to be of another split. "
                f"{_ADVICE} If it is of this split and the tool does not leave out a user's "
                "items, set drop_training_items: true."
            )
        # A tool may well leave validation items in. But then the lists also have those that
        # another repeat does not test, and test items that it has in a history.
        if len(rows) < _FEWEST_SIGNS:
            return
        pairs, repeat = rows.pairs(self.count), judge.streams.repeat
        hits = given.rows.take(self._among(given.rows, judge.split.test)).pairs(self.count)
        for other in range(self.repeats):
            if other != repeat and np.isin(np.append(pairs, hits), self.tests(other)).all():
                raise InputError(
                    f"{origin} leaves out the histories of repeat {other}, and not those of "
                    f"repeat {repeat}. {_ADVICE}"
                )
