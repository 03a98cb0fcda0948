"""The options of `python -m harness.run`, and what it does with them."""

import argparse
from collections.abc import Sequence

from harness.cli.command import FAILED, OK, run_command
from harness.system.collector import collector_paused


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m harness.run",
        description="Run a sweep and write its results and report. Finished fits are not redone.",
        epilog="Exit status: 0 no fit failed, 1 some did, 2 bad input, 130 interrupted.",
    )
    add = parser.add_argument
    add("sweep", metavar="SWEEP", help="a sweep file, or the name of a shipped one, such as depth")
    add("--out", metavar="DIR", help="the run folder (default: runs/<sweep name>)")
    add("--data-dir", metavar="DIR", help="a folder of data sets (default: $HARNESS_DATA_DIR)")
    add(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a key of the sweep, such as params.dim=20; may be repeated",
    )
    add("--address", help="an existing Ray cluster: HOST:PORT, or auto (default: $RAY_ADDRESS)")
    add("--demo", action="store_true", help="run the sweep small, on synthetic data, offline")
    add(
        "--debug",
        action="store_true",
        help="run one repeat in this process, uncompiled and without Ray, and show tracebacks",
    )
    add("--dry-run", action="store_true", help="show the plan and its cost, and train nothing")
    add("--no-report", action="store_true", help="skip the PDF and the figures")
    return parser


def _run(options: argparse.Namespace) -> int:
    with collector_paused():
        from harness.cli import summary
        from harness.cli.progress import Display
        from harness.config.reading import parse_override
        from harness.running.run import Run

    overrides = dict(map(parse_override, options.set))
    run = Run.prepare(
        options.sweep,
        options.out,
        options.data_dir,
        overrides,
        options.demo,
        options.address,
        options.debug,
    )
    summary.print_datasets(run.manifest)
    if options.dry_run:
        summary.print_plan(run.manifest, run.preview(), run.folder.path)
        summary.print_outlook(run.outlook())
        return OK
    results = run.execute(not options.no_report, Display)
    summary.print_results(run.manifest, results, run.folder)
    print(f"Results: {run.folder.path / 'results.parquet'}")
    if not options.no_report:
        print(f"Report:  {run.folder.path / 'report' / 'report.pdf'}")
    return FAILED if (results["status"] == "failed").any() else OK


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return run_command(lambda: _run(options))
