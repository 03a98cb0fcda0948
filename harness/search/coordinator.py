"""Keeps a run's searches going: stores each candidate's result, and says what to do next."""

from collections import Counter
from collections.abc import Callable, Collection

from harness.fitting.mishaps import Mishap
from harness.planning.fits import Fit
from harness.planning.forecast import Kind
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
        searches = [s for s in self.waiting.pop(result.fit_id) if s in self.searches]
        if isinstance(result, Mishap):
            return [work for search in searches for work in self._suspend(search, result)]
        self.folder.write_candidate(result)
        work: Work = []
        for search in searches:
            search.results[result.fit_id] = result
            work += self._advance(search)
        return work

    def _suspend(self, search: Search, lost: Mishap) -> Work:
        """Going on without the candidate could change the winner, so the next run takes it up."""
        self.searches.remove(search)
        values = next(c.values for c in search.candidates if c.id == lost.fit_id)
        setting = ", ".join(f"{name}={value}" for name, value in values.items())
        why = (
            f"its search lacks the candidate {setting}: {lost.error}. The next run tries that "
            "again. If it keeps failing, leave it out of the search's space"
        )
        return [FitResult(f.id, "failed", why, _traceback(lost)) for f in self._open_fits(search)]

    def _open_fits(self, search: Search) -> list[Fit]:
        return [fit for fit in search.plan.fits if fit.id not in self.settled]

    def _advance(self, search: Search) -> Work:
        candidates = search.advance()
        self.folder.write_search(search.plan.id, search.history())
        if not candidates:
            work = [search.outcome(fit) for fit in self._open_fits(search)]
            for outcome in work:
                if isinstance(outcome, FitResult):
                    outcome.values.update(_traceback(search.results[search.candidates[0].id]))
            return work
        new: Work = [fit for fit in candidates if fit.id not in self.waiting]
        for fit in candidates:
            if search not in self.waiting.setdefault(fit.id, []):
                self.waiting[fit.id].append(search)
        return new

    def tally(self) -> tuple[int, int]:
        """How many of these searches' candidates have ended, and how many there will be."""
        return sum(map(_ended, self.searches)), sum(
            search.options.trials for search in self.searches
        )

    def unasked(self) -> Counter[Kind]:
        return self._beyond(lambda search: len(search.candidates))

    def unended(self) -> Counter[Kind]:
        return self._beyond(_ended)

    def _beyond(self, count: Callable[[Search], int]) -> Counter[Kind]:
        """The rest of each search's budget, as candidates at its starting setting."""
        return Counter({(s.typical, True): s.options.trials - count(s) for s in self.searches})


def _ended(search: Search) -> int:
    return sum(candidate.id in search.results for candidate in search.candidates)


def _traceback(result: FitResult) -> dict[str, str]:
    return {key: value for key, value in result.values.items() if key == "traceback"}
