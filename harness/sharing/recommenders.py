"""Recommendations with original ids: from a fit's kept model, or from the lists that it kept."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from harness.contract import Scorer
from harness.contract.isolation import isolated
from harness.errors import FitError, InputError
from harness.metrics.evidence import LIST_LENGTH, NO_ITEM
from harness.protocol.judge import Judge
from harness.protocol.recommending import Lister
from harness.sharing.opening import OpenRun
from harness.sharing.restoring import restore
from harness.store.models import ModelFiles
from harness.store.result import FitResult


class Recommender(ABC):
    """`users` are the ids of the users whom the fit was tested on."""

    def __init__(
        self, fit: FitResult, users: np.ndarray, items: np.ndarray, titles: np.ndarray | None
    ) -> None:
        self._users, self._items, self._titles = pd.Index(users), items, titles
        self._tested = np.unique(fit.evidence["user"])
        self.users: list[str] = users[self._tested].tolist()

    def recommend(self, users: Iterable[str | int] | str | int, n: int = 10) -> pd.DataFrame:
        """Each user's top `n` items outside the user's training and validation rows.

        The columns are user, rank (from 1), item and score, and title where the data have titles.
        """
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n must be a whole number above 0, not {n!r}.")
        given = users if isinstance(users, Iterable) and not isinstance(users, str) else [users]
        ids = pd.Index([normalize("NFC", str(user)) for user in given], dtype=object).unique()
        numbers = self._users.get_indexer(ids).astype(np.int32)
        if len(unknown := ids[numbers < 0]):
            raise InputError(
                f"The data have no user {', '.join(map(repr, unknown[:5]))}. Ids are as in the "
                f"data's files, such as {self._users[0]!r}."
            )
        ascending, places = np.unique(numbers, return_inverse=True)
        lists, scores = (part[places] for part in self._top(ascending, int(n)))
        row, rank = np.nonzero(lists != NO_ITEM)
        items = lists[row, rank]
        table = {"user": ids[row], "rank": rank + 1, "item": self._items[items]}
        table["score"] = scores[row, rank]
        return pd.DataFrame(
            table | ({} if self._titles is None else {"title": self._titles[items]})
        )

    @abstractmethod
    def _top(self, users: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Items and scores, with a row for each of the ascending `users`."""


class KeptModel(Recommender):
    """`model` is the trained model itself, which goes by the numbers of users and items."""

    def __init__(
        self, fit: FitResult, judge: Judge, model: Scorer, titles: np.ndarray | None
    ) -> None:
        super().__init__(fit, judge.schema.users.ids, judge.schema.items.ids, titles)
        self.model, self._judge, self._lister = model, judge, Lister(judge, model)

    def _top(self, users: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        try:
            with isolated(self._judge.streams.key("global generators")):
                lists, scores = self._lister.top(users, n)
        except FitError as error:
            raise InputError(f"Cannot recommend to these users: {error}.") from error
        if self._judge.protocol.task == "rating":  # as in its test, but after the ranking
            ratings = self._judge.split.known.ratings
            scores = scores.clip(ratings.min(), ratings.max())
        return lists, scores


class KeptLists(Recommender):
    """They have no scores."""

    def __init__(
        self, fit: FitResult, users: np.ndarray, items: np.ndarray, titles: np.ndarray | None
    ) -> None:
        super().__init__(fit, users, items, titles)
        self._lists = np.asarray(fit.evidence.lists)

    def _top(self, users: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        advice = "With keep: [models], any user gets a list of any length."
        if n > LIST_LENGTH:
            raise InputError(f"The kept lists have {LIST_LENGTH} items each. {advice}")
        if len(untested := np.setdiff1d(users, self._tested)):
            user = self._users[untested[0]]
            raise InputError(f"The user {user!r} was not tested, and so has no list. {advice}")
        lists = self._lists[np.searchsorted(self._tested, users), :n]
        return lists, np.full(lists.shape, np.nan)


class Kept:
    """What one fit has kept."""

    def __init__(
        self,
        run: OpenRun,
        model: str | None,
        dataset: str | None,
        repeat: int,
        params: Mapping[str, Any] | None,
    ) -> None:
        self.run, self.repeat, self.files = run, repeat, ModelFiles(run.folder.path)
        self.record = run.record(dataset)
        self.setting, self.fit = run.fit(self.record, model, params or {}, repeat)

    def model_or_lists(self) -> Recommender:
        has_model = "models" in self.fit.kept and self.files.path(self.fit.fit_id).exists()
        return self.lists() if "lists" in self.fit.kept and not has_model else self.model()

    def model(self) -> KeptModel:
        run, fit, label = self.run, self.fit, self.setting.model
        path = self.files.path(fit.fit_id)
        if "models" not in fit.kept:
            raise self._lacking("models")
        if not self.files.holds(fit.fit_id, fit.values):
            raise InputError(f"{path} is missing or damaged. Run the sweep again, to mend it.")
        kind, judge = run.model(self.setting, fit), run.judge(self.record, self.repeat)
        with isolated(judge.streams.key("global generators")):
            model = restore(kind, label, fit, judge, path)
        return KeptModel(fit, judge, model, run.dataset(self.record).titles)

    def lists(self) -> KeptLists:
        """They need the data only for titles."""
        if "lists" not in self.fit.kept:
            raise self._lacking("lists")
        try:
            data = self.run.dataset(self.record)
        except InputError as error:
            logging.getLogger("harness").warning("Any titles are left out. %s", error)
            return KeptLists(self.fit, *self.run.folder.read_ids(self.record.fingerprint), None)
        return KeptLists(self.fit, data.schema.users.ids, data.schema.items.ids, data.titles)

    def _lacking(self, what: str) -> InputError:
        label = self.setting.model
        if what == "models" and "depth" in self.fit.evidence:
            return InputError(f"{label} is another tool's lists, and has no model to load.")
        if what == "lists" and self.record.protocol.task == "rating":
            return InputError(f"{label} predicts ratings, and has no lists. Use keep: [models].")
        return InputError(
            f"The run did not keep the {what} of {label}. Add keep: [{what}] to the sweep and run "
            "it again: only the fits that lack them are trained."
        )
