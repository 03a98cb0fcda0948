"""Runs a sweep from start to end. Both the command and `harness.run_sweep` come here."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from harness.cluster.address import choose_address, refuse_temporary_output
from harness.cluster.session import Event, Starting, local_cards
from harness.config.datasets import without_frames
from harness.config.reading import find_sweep
from harness.planning.plan import Plan, make_plan
from harness.planning.resolving import load_sweep
from harness.planning.trials import Node
from harness.running import debugging
from harness.running.executors import Executor, InProcess, OnRay
from harness.running.ledger import Ledger
from harness.running.outlook import Outlook
from harness.store.candidates import tabulate_candidates
from harness.store.folder import RunFolder
from harness.store.history import Source
from harness.store.manifest import Manifest
from harness.store.table import as_row, tabulate
from harness.system import allotment
from harness.system.cards import has_usable_card
from harness.system.collector import collector_paused

log = logging.getLogger("harness")

Watcher = Callable[[Ledger, bool], AbstractContextManager[Callable[[], None]]]
"""Given the ledger and whether this is a debug run, it gives what to call after each event."""


def _unwatched(ledger: Ledger, debug: bool) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


@dataclass
class Run:
    plan: Plan
    manifest: Manifest
    folder: RunFolder
    source: Source
    executor: Executor
    debug: bool = False

    @classmethod
    def prepare(
        cls,
        sweep: str | Path,
        out: str | Path | None,
        data_dir: str | Path | None,
        overrides: Mapping[str, Any],
        demo: bool,
        address: str | None = None,
        debug: bool = False,
    ) -> "Run":
        """Check all the input and list the fits. It writes nothing to the run folder."""
        config, studies = load_sweep(sweep, overrides, demo)
        file = find_sweep(sweep)
        base = config.base(file).resolve()
        source = Source(file.read_bytes(), base)
        folder = RunFolder(out or Path("runs", config.name + "-demo" * demo + "-debug" * debug))
        folder.check()
        refuse_temporary_output(folder.path)
        executor: Executor
        if debug:
            config, folder = debugging.reduced(config, overrides), debugging.own_folder(folder)
            executor = InProcess(gpus=int(config.resources.gpus != 0 and has_usable_card()))
        else:
            address, origin = choose_address(address)
            if address:
                log.warning("Using the Ray cluster at %s, from %s.", address, origin)
            elif config.resources.cpus or config.resources.gpus:
                config.resources.check(allotment.cores(), torch.cuda.device_count())
            executor = OnRay(address, folder.path / "ray.log")
        log.debug("Phase: loading")
        data_dir = data_dir or os.environ.get("HARNESS_DATA_DIR")
        data = Path(data_dir).expanduser() if data_dir else None
        plan = make_plan(config, studies, data)
        invocation = {
            "sweep": str(sweep),
            "folder": str(base),
            "set": without_frames(dict(overrides)),
            "data_dir": data and str(data.resolve()),
            "demo": demo,
            "debug": debug,
        }
        return cls(plan, plan.manifest(invocation), folder, source, executor, debug)

    def preview(self) -> pd.DataFrame:
        """A row per fit. Those that a run would compute have the status `pending`."""
        ledger = self._unopened_ledger()
        rows = ledger.rows | {
            result.fit_id: as_row(result, self.manifest) for result in ledger.refusals
        }
        pending = {fit_id: {"status": "pending"} for fit_id in ledger.pending}
        return tabulate(self.manifest, rows | pending)

    def outlook(self) -> Outlook:
        """What computing those would take."""
        wanted, machine = self.plan.sweep.resources, None
        if isinstance(self.executor, InProcess):
            machine = Node(1, self.executor.gpus, allotment.memory())
        elif isinstance(self.executor, OnRay) and not self.executor.address:
            cards = len(local_cards(wanted))
            machine = Node(wanted.cpus or allotment.cores(), cards, allotment.memory())
        return Outlook(self._unopened_ledger(), machine, self.debug)

    def _unopened_ledger(self) -> Ledger:
        stale = debugging.holds_debug_run(self.folder)
        return Ledger(self.plan, self.manifest, self.folder, {} if stale else self._read_rows())

    def execute(self, report: bool, watcher: Watcher = _unwatched) -> pd.DataFrame:
        """Compute the fits that are missing or failed before."""
        log.debug("Phase: writing")
        with self.folder.writing():
            scratch = debugging.clear_last_debug_run(self.folder, self.debug)
            self.folder.write_sweep(self.manifest, self.source, keep_last=not scratch)
            for dataset in self.plan.datasets.values():
                self.folder.write_ids(dataset.fingerprint, dataset.schema)
            rows = self._read_rows()
            # At once, so that not even a kill leaves the results of another sweep.
            self._write_tables(rows)
            try:
                self._train(Ledger(self.plan, self.manifest, self.folder, rows), report, watcher)
            finally:
                log.debug("Phase: writing")
                results = self._write_tables(rows)
            if report:
                log.debug("Phase: report")
                _load_reporter()(self.folder)
        log.debug("Phase: exit")
        return results

    def _read_rows(self) -> dict[str, dict[str, Any]]:
        return self.folder.read_rows(self.manifest)

    def _write_tables(self, rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
        results = tabulate(self.manifest, rows)
        self.folder.write_results(results)
        searched = tabulate_candidates(self.folder, self.manifest) if self.plan.searches else None
        self.folder.write_candidates(searched)
        return results

    def _train(self, ledger: Ledger, report: bool, watcher: Watcher) -> None:
        ledger.open()
        if ledger.scheduler.finished:
            return
        with watcher(ledger, self.debug) as refresh:

            def tell(event: Event) -> None:
                if isinstance(event, Starting):
                    if report:  # while there is nothing else to do
                        _load_reporter()
                elif event is not None:
                    ledger.record(event)
                refresh()

            self.executor(ledger.scheduler, self.plan.datasets, tell)


def _load_reporter() -> Callable[[RunFolder], Path]:
    with collector_paused():
        from harness.reports.build import build_report

    return build_report
