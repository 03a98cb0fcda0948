"""Compares one data set's models: who is chosen, who leads, and by how much."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from harness.reports.evidence import Evidence, Setting, user_totals
from harness.reports.statistics import ALPHA, Bootstrap, CorrectedT, Estimate, Score, holm
from harness.store.result import FitResult


@dataclass(frozen=True, eq=False)
class Contender:
    """A model, with the setting that stands for it in each compared repeat."""

    model: str
    tuning: str  # tuned, default, or fixed by the sweep at other values than the defaults
    settings: list[Setting]
    fits: list[FitResult]


@dataclass(frozen=True)
class Pair:
    """`lead` is positive where `ahead` is the better, also when lower is better."""

    ahead: Contender
    behind: Contender
    lead: Estimate
    holm_p: float

    @property
    def significant(self) -> bool:
        return self.holm_p < ALPHA


class Comparison:
    """Needs evidence with at least one compared repeat."""

    def __init__(self, evidence: Evidence) -> None:
        self.dataset, self.settings = evidence.dataset, evidence.compared
        self.repeats, self.protocol = evidence.repeats, evidence.dataset.protocol
        self.select = self.protocol.select
        self.models = list(dict.fromkeys(setting.record.model for setting in self.settings))
        self._scores: dict[tuple[Setting, str], Score] = {}

        fits = self._fits(self.settings[0])
        self.users = np.unique(np.concatenate([fit.arrays["evidence.user"] for fit in fits]))
        self.method: Bootstrap | CorrectedT
        if (self.protocol.task, self.protocol.split) == ("rating", "random"):
            ratios = [fit.values["test_rows"] / fit.values["known_rows"] for fit in fits]
            self.method = CorrectedT(float(np.mean(ratios)))
        else:
            self.method = Bootstrap(len(self.users))

    @cached_property
    def metric_pairs(self) -> list[list[str]]:
        """RMSE and MAE, or HR and NDCG at each cutoff. The pair that is selected on comes first."""
        if self.protocol.task == "rating":
            return [self.protocol.columns]
        cutoff = self.select.partition("@")[2]
        names = list(dict.fromkeys([f"hr@{cutoff}", f"ndcg@{cutoff}", *self.protocol.columns]))
        return [names[start : start + 2] for start in range(0, len(names), 2)]

    @cached_property
    def swept(self) -> dict[str, list[Any]]:
        """The parameters that take several values, and those values."""
        found: dict[str, list[Any]] = {}
        for setting in self.settings:
            for name, value in setting.point.items():
                if value not in found.setdefault(name, []):
                    found[name].append(value)
        return {name: values for name, values in found.items() if len(values) > 1}

    def _fits(self, setting: Setting) -> list[FitResult]:
        return [setting.fits[repeat] for repeat in self.repeats]

    def best(self, model: str, where: Mapping[str, Any] | None = None) -> Contender | None:
        """The model with the swept values `where`, and any others chosen on validation data."""
        options = [
            setting
            for setting in self.settings
            if setting.record.model == model
            and all(k in setting.point and setting.point[k] == v for k, v in (where or {}).items())
        ]
        return self.choose(options) if options else None

    def choose(self, options: Sequence[Setting]) -> Contender:
        """In each repeat, the best on that repeat's validation data. The first wins a tie."""
        name = f"val_{self.select}"
        scores = np.array([[f.values.get(name) for f in self._fits(s)] for s in options], float)
        merit = np.nan_to_num(self.protocol.sign * scores, nan=-np.inf)
        chosen = [options[n] for n in merit.argmax(axis=0)]
        fits = [setting.fits[repeat] for setting, repeat in zip(chosen, self.repeats, strict=True)]
        first = options[0].record
        tuned = first.space or (len(options) > 1 and not np.isnan(scores).all())
        tuning = "tuned" if tuned else "default" if first.defaults else "fixed"
        return Contender(first.model, tuning, chosen, fits)

    def _measure(
        self, fits: Sequence[FitResult], metric: str, activity: range | None = None
    ) -> Score:
        totals = [user_totals(fit, metric, self.dataset.users, activity) for fit in fits]
        sums, counts = (np.stack(part).take(self.users, 1) for part in zip(*totals, strict=True))
        score = self.method.score(sums, counts)
        return score.root() if metric == "rmse" else score

    def score(self, contender: Contender, metric: str) -> Score:
        for setting in contender.settings:
            if (setting, metric) not in self._scores:
                self._scores[setting, metric] = self._measure(self._fits(setting), metric)
        scores = [self._scores[setting, metric] for setting in contender.settings]
        return Score(
            np.array([score.values[n] for n, score in enumerate(scores)]),
            np.stack([score.draws[n] for n, score in enumerate(scores)]),
        )

    def estimate(
        self, contender: Contender, metric: str, activity: range | None = None
    ) -> Estimate:
        """Its interval ends at 0, below which no metric goes."""
        if activity:
            score = self._measure(contender.fits, metric, activity)
        else:
            score = self.score(contender, metric)
        estimate = self.method.estimate(score)
        return replace(estimate, low=0.0) if estimate.low < 0 else estimate

    def ranked(self, contenders: Sequence[Contender], metric: str) -> list[Contender]:
        """The best first."""
        sign = self.protocol.sign
        return sorted(contenders, key=lambda c: -sign * self.score(c, metric).values.mean())

    @cached_property
    def contenders(self) -> list[Contender]:
        """One for each model, in the sweep's order."""
        return [contender for model in self.models if (contender := self.best(model))]

    @cached_property
    def leaderboard(self) -> list[Contender]:
        return self.ranked(self.contenders, self.select)

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every pair of models on the selection metric. The leader's pairs come first."""
        pairs, leads = list(combinations(self.leaderboard, 2)), []
        for pair in pairs:
            higher, lower = (self.score(c, self.select) for c in pair[:: self.protocol.sign])
            leads.append(self.method.estimate(higher - lower))
        adjusted = holm([lead.p for lead in leads])
        return [
            Pair(*pair, lead, float(p))
            for pair, lead, p in zip(pairs, leads, adjusted, strict=True)
        ]

    @property
    def leader_pairs(self) -> list[Pair]:
        return self.pairs[: len(self.models) - 1]
