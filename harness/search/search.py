"""One search: batches of candidates, each asked for once the one before has all its results."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from harness.data.schema import Schema
from harness.errors import InputError
from harness.planning.fits import Fit, Recipe
from harness.planning.searches import SearchPlan
from harness.planning.spaces import with_values
from harness.protocol.stopping import median_floor
from harness.protocol.streams import Streams
from harness.store.result import FitResult
from harness.system.digests import digest


@dataclass(frozen=True)
class Candidate:
    id: str
    values: dict[str, Any]
    fit: Fit | None = None  # None if it is known not to run


class Search:
    """`recall` gives a candidate's stored result. Replaying those is how a search resumes."""

    def __init__(
        self,
        plan: SearchPlan,
        schema: Schema,
        memory_gb: float,
        recall: Callable[[str], FitResult | None],
    ) -> None:
        self.plan, self.options, self.repeat = plan, plan.options, plan.fits[0].repeat
        self.schema, self.memory_gb, self.recall = schema, memory_gb, recall
        self.start = plan.fits[0].recipe
        self.protocol = self.start.protocol.model_copy(update={"refit": False})
        self.typical = replace(self.start, protocol=self.protocol)  # to forecast by
        self.candidates: list[Candidate] = []
        self.results: dict[str, FitResult] = {}

    def advance(self) -> list[Fit]:
        """The candidates that it now waits for. None, once the budget is spent."""
        while True:
            waiting = {c.id: c.fit for c in self.candidates if c.fit and c.id not in self.results}
            if waiting or len(self.candidates) == self.options.trials:
                return list(waiting.values())
            self._ask()

    def _ask(self) -> None:
        from harness.search.sampler import Observation, propose

        space, asked = self.options.space, len(self.candidates)
        count = min(self.options.batch, self.options.trials - asked)
        defaults = self.start.params.model_dump(mode="json")
        batch = [] if asked else [{name: defaults[name] for name in space}]
        seen = [Observation(c.values, self._merit(c)) for c in self.candidates]
        seed = Streams(self.start.seed, self.repeat).key(f"search from {asked}")
        batch += propose(space, seen, count - len(batch), seed)
        floor = self._floor() if self.options.prune else ()
        for values in batch:
            earlier = next((c for c in self.candidates if c.values == values), None)
            self.candidates.append(earlier or self._candidate(values, floor))

    def _floor(self) -> tuple[float, ...]:
        ids = dict.fromkeys(candidate.id for candidate in self.candidates)
        curves = [self.results[key].arrays.get("curve.validation") for key in ids]
        return median_floor([curve * self.protocol.sign for curve in curves if curve is not None])

    def _recipe(self, values: dict[str, Any]) -> Recipe:
        return self.start.with_params(with_values(self.start.params, values, ""), self.schema)

    def _candidate(self, values: dict[str, Any], floor: tuple[float, ...]) -> Candidate:
        try:
            recipe = replace(self._recipe(values), protocol=self.protocol)
        except InputError as error:  # values that are valid alone may not be so together
            return self._refused(values, str(error))
        if why := recipe.refusal(self.memory_gb):
            return self._refused(values, why)
        fit = Fit(recipe, self.repeat, candidate=True, floor=floor)
        if result := self.recall(fit.id):
            self.results[fit.id] = result
        return Candidate(fit.id, values, fit)

    def _refused(self, values: dict[str, Any], why: str) -> Candidate:
        key = digest(self.plan.id, values)
        self.results[key] = FitResult(key, "skipped", why)
        return Candidate(key, values)

    def _merit(self, candidate: Candidate) -> float | None:
        result = self.results.get(candidate.id)
        if not result or result.status != "ok":
            return None
        return self.protocol.sign * result.values[f"val_{self.protocol.select}"]

    @property
    def best(self) -> Candidate | None:
        """The earliest wins a tie, so the starting setting has to be beaten."""
        scored = [(merit, c) for c in self.candidates if (merit := self._merit(c)) is not None]
        return max(scored, key=lambda pair: pair[0])[1] if scored else None

    def outcome(self, fit: Fit) -> Fit | FitResult:
        """Once it has ended: one of the plan's fits at the chosen setting, or else its failure."""
        if best := self.best:
            return replace(fit, recipe=self._recipe(best.values), choice=json.dumps(best.values))
        why = f"no candidate finished. The first: {self.results[self.candidates[0].id].error}"
        return FitResult(fit.id, "failed", why)

    def history(self) -> list[dict[str, Any]]:
        """A record for each candidate that has ended."""
        ended = [(n, c) for n, c in enumerate(self.candidates) if c.id in self.results]
        best = self.best if len(ended) == self.options.trials else None
        records, counted = [], set()
        for number, candidate in ended:
            result = self.results[candidate.id]
            values, first = result.values, candidate.id not in counted  # it may be proposed again
            counted.add(candidate.id)
            records.append(
                {
                    "number": number,
                    "candidate_id": candidate.id,
                    "values": json.dumps(candidate.values),
                    "status": "pruned" if values.get("pruned") else result.status,
                    "error": result.error,
                    "score": values.get(f"val_{self.protocol.select}"),
                    "chosen": first and candidate is best,
                    "best_epoch": values.get("best_epoch"),
                    "train_rows": values.get("train_rows", 0) * first,
                    "train_seconds": values.get("train_seconds", 0.0) * first,
                }
            )
        return records
