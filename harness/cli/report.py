"""The options of `python -m harness.report`, and what it does with them."""

import argparse
from collections.abc import Sequence

from harness.cli.command import OK, run_command
from harness.system.collector import collector_paused


def _report(run_dir: str) -> int:
    with collector_paused():
        from harness.reports.build import build_report
        from harness.store.folder import RunFolder

    print(f"Report: {build_report(RunFolder(run_dir))}")
    return OK


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m harness.report",
        description="Build a run folder's report again, also while the run goes on.",
    )
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a folder written by harness.run")
    options = parser.parse_args(arguments)
    return run_command(lambda: _report(options.run_dir))
