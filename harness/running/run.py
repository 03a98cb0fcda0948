"""Runs a sweep from start to end. Both the command and `harness.run_sweep` come here."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from harness.cluster.address import choose_address, refuse_temporary_output
from harness.config.datasets import without_frames
from harness.planning.plan import Plan, make_plan
from harness.planning.resolving import load_sweep
from harness.search.coordinator import Coordinator, Work
from harness.store.candidates import tabulate_candidates
from harness.store.folder import RunFolder, as_row, tabulate
from harness.store.manifest import Manifest
from harness.store.result import FitResult
from harness.system.collector import collector_paused

log = logging.getLogger("harness")


@dataclass
class Run:
    plan: Plan
    manifest: Manifest
    folder: RunFolder
    address: str | None

    @classmethod
    def prepare(
        cls,
        sweep: str | Path,
        out: str | Path | None,
        data_dir: str | Path | None,
        overrides: Mapping[str, Any],
        demo: bool,
        address: str | None = None,
    ) -> "Run":
        """Check all the input and list the fits. It writes nothing to the run folder."""
        config, studies = load_sweep(sweep, overrides, demo)
        folder = RunFolder(out or Path("runs", config.name + "-demo" * demo))
        folder.check()
        refuse_temporary_output(folder.path)
        address, origin = choose_address(address)
        if address:
            log.warning("Using the Ray cluster at %s, from %s.", address, origin)
        elif config.resources.cpus or config.resources.gpus:
            config.resources.check(os.cpu_count() or 1, torch.cuda.device_count())
        log.debug("Phase: loading")
        data_dir = data_dir or os.environ.get("HARNESS_DATA_DIR")
        plan = make_plan(config, studies, Path(data_dir).expanduser() if data_dir else None)
        invocation = {"sweep": str(sweep), "set": without_frames(dict(overrides)), "demo": demo}
        return cls(plan, plan.manifest(invocation), folder, address)

    def preview(self) -> pd.DataFrame:
        """A row per fit. Those that a run would compute have the status `pending`."""
        done = _finished(self.folder.read_rows(self.manifest))
        rows = {fit.id: {"status": "pending"} for fit in self.plan.fits}
        rows |= {result.fit_id: as_row(result) for result in self._refusals(done)}
        return tabulate(self.manifest, rows | done)

    def _refusals(self, done: Mapping[str, Any]) -> list[FitResult]:
        refused = self.plan.refused.items()
        return [FitResult(fit_id, "skipped", why) for fit_id, why in refused if fit_id not in done]

    def execute(self, report: bool) -> pd.DataFrame:
        """Compute the fits that are missing or failed before."""
        log.debug("Phase: writing")
        with self.folder.writing():
            self.folder.write_manifest(self.manifest)
            for dataset in self.plan.datasets.values():
                self.folder.write_ids(dataset.fingerprint, dataset.schema)
            rows = self.folder.read_rows(self.manifest)
            # At once, so that not even a kill leaves the results of another sweep.
            self._write_tables(rows)
            try:
                self._train(rows, report)
            finally:
                log.debug("Phase: writing")
                results = self._write_tables(rows)
            if report:
                log.debug("Phase: report")
                _load_reporter()(self.folder)
        log.debug("Phase: exit")
        return results

    def _write_tables(self, rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
        results = tabulate(self.manifest, rows)
        self.folder.write_results(results)
        searched = tabulate_candidates(self.folder, self.manifest) if self.plan.searches else None
        self.folder.write_candidates(searched)
        return results

    def _train(self, rows: dict[str, dict[str, Any]], report: bool) -> None:
        def keep(result: FitResult) -> None:
            self.folder.write_fit(result)
            rows[result.fit_id] = as_row(result)

        done = _finished(rows)
        for result in self._refusals(done):
            keep(result)
        fits = [fit for fit in self.plan.fits if fit.id in done or fit.id not in self.plan.refused]
        pending = [fit for fit in fits if fit.id not in done]
        log.info("%s", f"{len(fits):,} fits: {len(done):,} done before, {len(pending):,} to do.")
        if not pending:
            return

        log.debug("Phase: Ray's start")
        with collector_paused():
            from harness.cli.progress import Display
            from harness.cluster.session import Lost, Starting, run_on_ray
            from harness.planning.scheduler import Scheduler

        searches = Coordinator(self.plan, self.folder, {*done, *self.plan.refused})
        ended, budget = searches.tally()
        if budget:
            log.info("%s", f"Their searches have {budget:,} candidates: {ended:,} done before.")
        scheduler = Scheduler([f for f in fits if not f.search], done, self.plan.sweep.resources)
        display = Display(pending, len(fits), list(self.plan.sweep.grid), searches)

        def take(work: Work) -> None:
            for item in work:
                if not isinstance(item, FitResult):
                    scheduler.add([item])
                    display.add(item)
                elif item.fit_id in searches.waiting:
                    display.finish(item)
                    take(searches.tell(item))
                elif item.fit_id in display.pending:  # not so when a retry delivers it again
                    keep(item)
                    display.finish(item)

        take(searches.start())
        if scheduler.finished:
            return
        events = run_on_ray(
            scheduler, self.plan.datasets, self.address, self.folder.path / "ray.log"
        )
        with closing(events), display:
            for event in events:
                if isinstance(event, Starting):
                    if report:  # while there is nothing else to do
                        _load_reporter()
                elif event is None:
                    display.devices = scheduler.devices
                elif isinstance(event, Lost):
                    display.forget(event.fit_ids)
                elif not isinstance(event, FitResult):
                    display.advance(event)
                else:
                    take([event])
                display.refresh()


def _load_reporter() -> Callable[[RunFolder], Path]:
    with collector_paused():
        from harness.reports.build import build_report

    return build_report


def _finished(rows: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {fit_id: row for fit_id, row in rows.items() if row["status"] == "ok"}
