"""Compares one data set's models: who is chosen, who leads, and by how much."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import inf, nan
from typing import Any

import numpy as np

from harness.metrics import GROUPS, METRICS, Column, Terms
from harness.reports.parts import even_parts
from harness.reports.results import Finished, Results, Setting
from harness.reports.statistics import ALPHA, Bootstrap, CorrectedT, Estimate, Score, holm

TermsOf = Callable[[Finished, Column], Terms | None]

_CELLS_AT_ONCE = 2_000_000  # fits × users


@dataclass(frozen=True, eq=False)
class Contender:
    """A model, with the setting that stands for it in each compared repeat."""

    model: str
    tuning: str  # tuned, default, fixed by the sweep at other values, or outside
    settings: list[Setting]
    fits: list[Finished]

    @property
    def still_improving(self) -> int:
        return sum(bool(fit.values.get("still_improving")) for fit in self.fits)


@dataclass(frozen=True)
class Pair:
    """`lead` is positive where `model` is the better, also when lower is better."""

    model: Contender
    other: Contender
    metric: Column
    lead: Estimate
    holm_p: float

    @property
    def significant(self) -> bool:
        return self.holm_p < ALPHA


class Comparison:
    """Needs results with at least one compared repeat."""

    def __init__(self, results: Results) -> None:
        self.dataset, self.options = results.dataset, results.options
        self.settings, self.repeats = results.compared, results.repeats
        self.protocol, self.negatives = results.dataset.protocol, results.negatives
        self.select = self.protocol.selected
        self.models = list(dict.fromkeys(setting.record.model for setting in self.settings))
        self._scores: dict[Column, dict[Setting, Score | None]] = {}

        fits = self._fits(self.settings[0])
        self.users = np.unique(np.concatenate([fit.arrays["evidence.user"] for fit in fits]))
        self._groups = np.unique(self.users % GROUPS)
        self.method: Bootstrap | CorrectedT
        if (self.protocol.task, self.protocol.split) == ("rating", "random"):
            ratios = [fit.values["test_rows"] / fit.values["known_rows"] for fit in fits]
            self.method = CorrectedT(float(np.mean(ratios)))
        else:
            self.method = Bootstrap(len(self.users))

    @cached_property
    def metrics(self) -> list[Column]:
        """Those of the kind that is selected on, sampled or full, come first."""
        found = [*map(self.protocol.find, self.protocol.columns), self.select]
        return sorted(dict.fromkeys(found), key=lambda metric: metric.full != self.select.full)

    @property
    def main_metrics(self) -> list[Column]:
        return [metric for metric in self.metrics if metric.full == self.select.full]

    @cached_property
    def panels(self) -> list[list[Column]]:
        """The metrics in twos of one kind and cutoff. The selection metric is among the first."""
        alike: dict[tuple[bool, int], list[Column]] = {}
        for metric in self.metrics:
            alike.setdefault((metric.full, metric.k), []).append(metric)
        twos = [group[n : n + 2] for group in alike.values() for n in range(0, len(group), 2)]
        return sorted(twos, key=lambda two: self.select not in two)

    @cached_property
    def swept(self) -> dict[str, list[Any]]:
        """The parameters that take several values, and those values."""
        found: dict[str, list[Any]] = {}
        for setting in self.settings:
            for name, value in setting.point.items():
                if value not in found.setdefault(name, []):
                    found[name].append(value)
        return {name: values for name, values in found.items() if len(values) > 1}

    def _fits(self, setting: Setting) -> list[Finished]:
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
        name = f"val_{self.select.name}"
        scores = np.array([[f.values.get(name) for f in self._fits(s)] for s in options], float)
        merit = np.nan_to_num(self.select.sign * scores, nan=-np.inf)
        chosen = [options[n] for n in merit.argmax(axis=0)]
        fits = [setting.fits[repeat] for setting, repeat in zip(chosen, self.repeats, strict=True)]
        first, on_grid = options[0].record, len(options) > 1 and not np.isnan(scores).all()
        tuned = first.space or on_grid or any(fit.own_choice for fit in fits)
        tuning = "tuned" if tuned else "default" if first.defaults else "fixed"
        return Contender(first.model, "outside" if fits[0].from_outside else tuning, chosen, fits)

    @cached_property
    def _over_groups(self) -> Bootstrap:
        return Bootstrap(len(self._groups))

    def _method(self, metric: Column) -> Bootstrap | CorrectedT:
        return self.method if metric.per_user else self._over_groups

    def _measure(
        self, runs: Sequence[Sequence[Finished]], metric: Column, terms_of: TermsOf
    ) -> Iterator[Score | None]:
        """A score for each run of repeats, or None if any of its fits lacks the metric."""
        units, repeats = self.users if metric.per_user else self._groups, len(self.repeats)
        places = np.zeros(units[-1] + 1, np.intp)
        places[units] = np.arange(len(units))
        for batch in even_parts(runs, max(_CELLS_AT_ONCE // (repeats * len(units)), 1)):
            found = [[terms_of(fit, metric) for fit in run] for run in batch]
            rows = [terms for run in found if all(run) for terms in run if terms]
            sums, counts = np.zeros((2, len(rows), len(units)))
            for n, terms in enumerate(rows):
                at = slice(None) if len(terms.units) == len(units) else places[terms.units]
                sums[n, at], counts[n, at] = terms.sums, terms.counts
            score = self._method(metric).score(sums, counts)
            score = score.root() if metric.metric.root else score
            parts = (score[start : start + repeats] for start in range(0, len(rows), repeats))
            yield from (next(parts) if all(run) else None for run in found)

    def score(self, contender: Contender, metric: Column) -> Score | None:
        if metric not in self._scores:
            scores = self._measure([*map(self._fits, self.settings)], metric, Finished.terms)
            self._scores[metric] = dict(zip(self.settings, scores, strict=True))
        values, draws = [], []
        for n, setting in enumerate(contender.settings):
            if (score := self._scores[metric][setting]) is None:
                return None
            values.append(score.values[n])
            draws.append(score.draws[n])
        return Score(np.array(values), np.stack(draws))

    def mean(self, contender: Contender, metric: Column) -> float:
        score = self.score(contender, metric)
        return float(score.values.mean()) if score else nan

    def estimate(self, contender: Contender, metric: Column) -> Estimate:
        return self._estimate(self.score(contender, metric), metric)

    def estimates_of_part(
        self, contenders: Sequence[Contender], terms_of: TermsOf
    ) -> list[Estimate]:
        """Of the selection metric, on the part of the test data that `terms_of` reads."""
        scores = self._measure([c.fits for c in contenders], self.select, terms_of)
        return [self._estimate(score, self.select) for score in scores]

    def _estimate(self, score: Score | None, metric: Column) -> Estimate:
        """A built-in metric is never negative, so its interval ends at 0."""
        estimate = self._method(metric).estimate(score) if score else Estimate(nan)
        below = estimate.low < 0 and metric.metric.name in METRICS
        return replace(estimate, low=0.0) if below else estimate

    def ranked(self, contenders: Iterable[Contender], metric: Column) -> list[Contender]:
        """The best first, and last those that lack the metric."""
        return sorted(
            contenders, key=lambda c: np.nan_to_num(-metric.sign * self.mean(c, metric), nan=inf)
        )

    @cached_property
    def contenders(self) -> list[Contender]:
        """One for each model, in the sweep's order."""
        return [contender for model in self.models if (contender := self.best(model))]

    def named(self, model: str | None) -> Contender | None:
        return next((c for c in self.contenders if c.model == model), None)

    @cached_property
    def leaderboard(self) -> list[Contender]:
        return self.ranked(self.contenders, self.select)

    @cached_property
    def scored(self) -> list[Contender]:
        """The leaderboard's models that have the selection metric."""
        return [contender for contender in self.leaderboard if self.score(contender, self.select)]

    @cached_property
    def focus(self) -> Contender | None:
        """The model of `report.focus`, if it has results here."""
        return found if (found := self.named(self.options.focus)) in self.scored else None

    def _tested(self, family: Iterable[tuple[Contender, Contender, Column]]) -> list[Pair]:
        made = []
        for model, other, metric in family:
            first, second = self.score(model, metric), self.score(other, metric)
            if first and second:
                lead = first - second if metric.sign > 0 else second - first
                made.append((model, other, metric, self._method(metric).estimate(lead)))
        adjusted = holm([lead.p for *_, lead in made])
        return [Pair(*test, float(p)) for test, p in zip(made, adjusted, strict=True)]

    def against(self, model: Contender, others: Sequence[Contender]) -> list[Pair]:
        """One family of tests: `model` against each of the others, on each main metric."""
        others = [other for other in others if other is not model]
        return self._tested((model, o, metric) for metric in self.main_metrics for o in others)

    @cached_property
    def pairs(self) -> list[Pair]:
        """The family of tests: the focus model's, or else every pair on the selection metric."""
        if self.focus:
            return self.against(self.focus, self.leaderboard)
        return self._tested((*pair, self.select) for pair in combinations(self.scored, 2))

    @cached_property
    def marked_pairs(self) -> list[Pair]:
        """Those of the focus model, or else of the leader."""
        return [pair for pair in self.pairs if pair.model is (self.focus or self.leaderboard[0])]

    @property
    def main_pairs(self) -> list[Pair]:
        """The marked pairs on the selection metric, in the leaderboard's order."""
        return [pair for pair in self.marked_pairs if pair.metric == self.select]
