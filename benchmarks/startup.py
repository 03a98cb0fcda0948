"""How soon the command answers: python -m benchmarks.startup"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.commands import time_command, write_sweep
from benchmarks.markdown import print_section, print_table, under

MODELS = ["gmf", "popularity"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ml-1m")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args()
    print_section(
        "Start-up",
        f"Medians of {options.runs} whole commands, each a new process. The rerun finds "
        f"{options.repeats} finished repeats of {' and '.join(f'`{m}`' for m in MODELS)} on "
        f"{options.dataset}. The load is that command's time to read the archive, take the "
        "prepared data from the cache and plan the fits.",
    )
    with TemporaryDirectory() as name:
        arguments = write_sweep(
            Path(name),
            datasets=[options.dataset],
            models=MODELS,
            repeats=options.repeats,
            params={"epochs": 1, "batch_size": 8192},  # only to have finished fits soon
            protocol={"refit": False, "full": False},
        )
        time_command(*arguments, "--no-report")
        reruns = [time_command(*arguments, "--no-report") for _ in range(options.runs)]
    helps = [time_command("--help") for _ in range(options.runs)]
    figures = {
        "`--help`": ([t.seconds for t in helps], 0.5),
        "A rerun with nothing to do, and `--no-report`": ([t.seconds for t in reruns], 3),
        f"A second load of {options.dataset}": ([t.phases["loading"] for t in reruns], 0.5),
    }
    print_table(
        {"What": what} | under(median(seconds), target, " s")
        for what, (seconds, target) in figures.items()
    )


if __name__ == "__main__":
    main()
