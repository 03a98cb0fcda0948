"""The options of the commands that read a run folder together with its data."""

import argparse
from typing import TYPE_CHECKING

from harness.system.collector import collector_paused

if TYPE_CHECKING:
    from harness.sharing.opening import OpenRun


def parser_for(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m harness.{command}", description=description)
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a folder written by harness.run")
    add = parser.add_argument_group("if files have moved since the run").add_argument
    add("--data-dir", metavar="DIR", help="the folder of data sets (default: the run's own)")
    add(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a path of the sweep, or where all of them start, as paths_from=DIR",
    )
    return parser


def open_run(options: argparse.Namespace) -> "OpenRun":
    with collector_paused():
        from harness.config.reading import parse_override
        from harness.sharing.opening import OpenRun

    return OpenRun(options.run_dir, options.data_dir, dict(map(parse_override, options.set)))
