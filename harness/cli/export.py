"""The options of `python -m harness.export`, and what it does with them."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness.cli.command import OK, run_command
from harness.cli.reopening import open_run, parser_for
from harness.errors import InputError


def _export(options: argparse.Namespace) -> int:
    run = open_run(options)
    if options.splits:
        from harness.sharing.splits import write_splits

        if (target := Path(options.splits).expanduser()).exists() and not target.is_dir():
            raise InputError(f"{target} is a file. Give --splits a folder.")
        for folder in write_splits(run, target):
            print(f"Split: {folder}", flush=True)
    if options.artefact:
        from harness.sharing.artefact import write_artefact

        write_artefact(run, target := Path(options.artefact).expanduser())
        print(f"Artefact: {target}")
    return OK


def main(arguments: Sequence[str] | None = None) -> int:
    parser = parser_for("export", "Write a run's splits for other tools, or a zip to publish.")
    add = parser.add_argument
    add("--splits", metavar="DIR", help="write DIR/<dataset>-<repeat>/{train,validation,test}.tsv")
    add("--artefact", metavar="FILE.zip", help="write all that reruns the sweep, without the data")
    options = parser.parse_args(arguments)
    if not (options.splits or options.artefact):
        parser.error("give --splits DIR or --artefact FILE.zip")
    return run_command(lambda: _export(options))
