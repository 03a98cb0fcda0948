"""The options of `python -m harness.recommend`, and what it does with them."""

import argparse
import sys
from collections.abc import Sequence

from harness.cli.command import OK, run_command
from harness.cli.reopening import open_run, parser_for


def _recommend(options: argparse.Namespace) -> int:
    run = open_run(options)
    from harness.config.reading import parse_override
    from harness.sharing.recommenders import Kept

    params = dict(map(parse_override, options.param))
    source = Kept(run, options.model, options.dataset, options.repeat, params).model_or_lists()
    table = source.recommend(options.user or source.users, options.n)
    if table["score"].isna().all():
        del table["score"]
    table.to_csv(sys.stdout, sep="\t", index=False, float_format="%.9g", lineterminator="\n")
    return OK


def main(arguments: Sequence[str] | None = None) -> int:
    parser = parser_for(
        "recommend",
        "Print users' top items, separated by tabs, from a run that kept its models or its lists.",
    )
    add = parser.add_argument
    add("--model", metavar="LABEL", help="the model's label (needed if there are several)")
    add(
        "--user",
        metavar="ID",
        nargs="+",
        action="extend",
        help="ids, as the data have them (default: every test user)",
    )
    add("--dataset", metavar="NAME", help="the data set (needed if there are several)")
    add("--repeat", metavar="N", type=int, default=0, help="the repeat (default: 0)")
    add("-n", type=int, default=10, help="the length of a list (default: 10)")
    add(
        "--param",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="choose among a grid's settings (default: the best on validation data)",
    )
    options = parser.parse_args(arguments)
    return run_command(lambda: _recommend(options))
