"""Knows what a run still has to do, and stores each result once."""

import logging
from time import monotonic
from typing import Any

from harness.cluster.session import Lost
from harness.fitting.outcomes import Progress
from harness.planning.fits import Fit
from harness.planning.forecast import Forecast
from harness.planning.plan import Plan
from harness.planning.scheduler import Scheduler
from harness.search.coordinator import Coordinator, Work
from harness.store.folder import RunFolder
from harness.store.manifest import Manifest
from harness.store.models import ModelFiles, ModelPiece
from harness.store.result import FitResult
from harness.store.table import as_row

log = logging.getLogger("harness")


def _is_done(fit: Fit, row: dict[str, Any] | None, models: ModelFiles) -> bool:
    """A fit that lacks something that the sweep now keeps is trained again."""
    if row is None or row["status"] != "ok" or not fit.recipe.keep <= set(row["kept"].split()):
        return False
    return "models" not in fit.recipe.keep or models.holds(fit.id, row)


class Ledger:
    """`rows` are the results so far, by fit id. Nothing is written before `open`."""

    def __init__(
        self, plan: Plan, manifest: Manifest, folder: RunFolder, rows: dict[str, dict[str, Any]]
    ) -> None:
        self.plan, self.manifest, self.folder, self.rows = plan, manifest, folder, rows
        self.models = ModelFiles(folder.path)
        done = {fit.id for fit in plan.fits if _is_done(fit, rows.get(fit.id), self.models)}
        refused = {fit_id: why for fit_id, why in plan.refused.items() if fit_id not in done}
        self.refusals = [FitResult(fit_id, "skipped", why) for fit_id, why in refused.items()]
        fits = [fit for fit in plan.fits if fit.id not in refused]

        self.pending = {fit.id: fit for fit in fits if fit.id not in done}  # later, candidates too
        self.running: dict[str, Progress] = {}  # the last word of each fit that has begun
        self.failures: list[FitResult] = []  # of this run's fits and candidates
        self.total, self.done, self.failed = len(fits), len(fits) - len(self.pending), 0
        self.searches = Coordinator(plan, folder, {*done, *refused})
        self.scheduler = Scheduler([f for f in fits if not f.search], done, plan.sweep.resources)
        self.forecast = Forecast(self.pending.values())

    def open(self) -> None:
        """Record the fits that are skipped, and take the searches' first candidates."""
        for result in self.refusals:
            self._store(result)
        to_do = len(self.pending)
        log.info("%s", f"{self.total:,} fits: {self.done:,} done before, {to_do:,} to do.")
        ended, budget = self.searches.tally()
        if budget:
            log.info("%s", f"Their searches have {budget:,} candidates: {ended:,} done before.")
        self._take_on(self.searches.start())

    def record(self, event: Progress | ModelPiece | FitResult | Lost) -> None:
        """A retried trial may speak of fits that have ended, which changes nothing."""
        if isinstance(event, Lost):
            for fit_id in self.running.keys() & event.fit_ids:
                del self.running[fit_id]
                self.forecast.forget(self.pending[fit_id])
        elif isinstance(event, Progress):
            for fit_id in event.fits.keys() & self.pending.keys():
                self.running[fit_id] = event
                done = *event.fits[fit_id], event.fewest_rows.get(fit_id, 0), event.tested
                self.forecast.advance(self.pending[fit_id], monotonic(), *done)
        elif isinstance(event, ModelPiece):
            if event.fit_id in self.pending:
                self.models.receive(event)
        elif event.fit_id in self.pending:
            self._finish(self.pending[event.fit_id], event)

    def seconds_left(self) -> float:
        devices, later = self.scheduler.devices, self.searches.unasked()
        return self.forecast.seconds_left(devices, monotonic(), later)

    def _finish(self, fit: Fit, result: FitResult) -> None:
        del self.pending[fit.id]
        self.running.pop(fit.id, None)
        self.forecast.finish(fit, result.values)
        if result.status == "failed":
            self.failures.append(result)
        if fit.candidate:
            self._take_on(self.searches.tell(result))
        else:
            self._store(result)
            self.done += 1
            self.failed += result.status == "failed"

    def _take_on(self, work: Work) -> None:
        for item in work:
            if isinstance(item, FitResult):
                self.record(item)
                continue
            if unchosen := self.pending.get(item.id):  # a searched fit, at its starting setting
                self.forecast.finish(unchosen, {})
            self.pending[item.id] = item
            self.forecast.add(item)
            self.scheduler.add([item])

    def _store(self, result: FitResult) -> None:
        self.models.settle(result)
        self.folder.write_fit(result)
        self.rows[result.fit_id] = as_row(result, self.manifest)
