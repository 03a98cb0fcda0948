"""Keeps a run's searches going: stores each candidate's result, and says what to do next."""

from collections import Counter
from collections.abc import Collection

from harness.planning.fits import Fit, Recipe
from harness.planning.plan import Plan
from harness.planning.searches import SearchPlan
from harness.search.search import Search
from harness.store.folder import RunFolder
from harness.store.result import FitResult

Work = list[Fit | FitResult]
"""Candidates and fits to run, and the failures of fits whose search found nothing."""


class Coordinator:
    def __init__(self, plan: Plan, folder: RunFolder, settled: Collection[str]) -> None:
        """`settled` are the fits that are not to be run."""
        self.plan, self.folder, self.settled = plan, folder, settled
        self.searches = [
            self._resume(search)
            for search in plan.searches.values()
            if any(fit.id not in settled for fit in search.fits)
        ]
        self.waiting: dict[str, list[Search]] = {}  # two searches may ask for the same candidate

    def _resume(self, plan: SearchPlan) -> Search:
        """A failed candidate has spent its share of the budget, unless none has succeeded."""

        def successes(key: str) -> FitResult | None:
            result = self.folder.read_candidate(key)
            return result if result and result.status == "ok" else None

        schema = self.plan.datasets[plan.fits[0].recipe.dataset].schema
        for recall in self.folder.read_candidate, successes:
            search = Search(plan, schema, self.plan.sweep.resources.memory_gb, recall)
            search.advance()
            if search.best or not search.results:
                break
        return search

    def start(self) -> Work:
        return [work for search in self.searches for work in self._advance(search)]

    def tell(self, result: FitResult) -> Work:
        """`result` is that of a candidate in `waiting`."""
        self.folder.write_candidate(result)
        work: Work = []
        for search in self.waiting.pop(result.fit_id):
            search.results[result.fit_id] = result
            work += self._advance(search)
        return work

    def _advance(self, search: Search) -> Work:
        candidates = search.advance()
        self.folder.write_search(search.plan.id, search.history())
        if not candidates:
            fits = [fit for fit in search.plan.fits if fit.id not in self.settled]
            return [search.outcome(fit) for fit in fits]
        new: Work = [fit for fit in candidates if fit.id not in self.waiting]
        for fit in candidates:
            if search not in self.waiting.setdefault(fit.id, []):
                self.waiting[fit.id].append(search)
        return new

    def tally(self) -> tuple[int, int]:
        """How many of these searches' candidates have ended, and how many there will be."""
        ended = sum(c.id in search.results for search in self.searches for c in search.candidates)
        return ended, sum(search.options.trials for search in self.searches)

    def unasked(self) -> Counter[Recipe]:
        return Counter({s.typical: s.options.trials - len(s.candidates) for s in self.searches})
