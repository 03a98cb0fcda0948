"""The time that --dry-run expects, beside that of the run: python -m benchmarks.forecast"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.commands import time_command, write_sweep
from benchmarks.markdown import print_section, print_table
from harness.running.run import Run

_WIDE = {"users": 40_000, "items": 20_000, "interactions": 400_000}
SWEEPS: dict[str, dict[str, Any]] = {
    "training": {
        "datasets": ["ml-100k"],
        "models": ["gmf", "ifdnamf"],
        "params": {"epochs": 6},
        "protocol": {"candidates": 99},
        "repeats": 4,
    },
    "evaluation": {
        "datasets": [{"name": "synthetic", "generator": _WIDE}],
        "models": ["popularity", "itemknn", "pure_svd"],
        "repeats": 4,
    },
    "search": {
        "datasets": ["ml-100k"],
        "models": ["ease", "ials", "rp3beta"],
        "search": {"trials": 16},
        "repeats": 3,
    },
}


def measure(name: str) -> dict[str, str]:
    with TemporaryDirectory() as scratch:
        arguments = write_sweep(Path(scratch), **SWEEPS[name])
        outlook = Run.prepare(
            arguments[0], Path(scratch, "run"), None, {}, False, "local"
        ).outlook()
        seconds = time_command(*arguments, "--no-report").seconds
    work = sum(share.seconds for share in outlook.shares)
    ratio = outlook.seconds / seconds
    return {
        "Sweep": name,
        "Evaluation's share": f"{sum(s.evaluation_seconds for s in outlook.shares) / work:.0%}",
        "Expected": f"{outlook.seconds:.0f} s",
        "Measured": f"{seconds:.0f} s",
        "Ratio": f"{ratio:.2f}",
        "Target": f"0.5 to 2: {'met' if 0.5 <= ratio <= 2 else '**missed**'}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="*", help=", ".join(SWEEPS))
    parser.add_argument("--quick", action="store_true", help="only the last sweep")
    options = parser.parse_args()
    if not SWEEPS.keys() >= set(options.sweeps):
        parser.error(f"the sweeps are {', '.join(SWEEPS)}")
    print_section(
        "The dry run's forecast",
        "Whole commands without the report, on all cores. One sweep trains stacked models on "
        f"ml-100k, one tests quick models on {_WIDE['users']:,} users and {_WIDE['items']:,} "
        "items, and one tunes baselines on ml-100k. Evaluation's share is the expected one.",
    )
    print_table(map(measure, options.sweeps or [*SWEEPS][-options.quick :]))


if __name__ == "__main__":
    main()
