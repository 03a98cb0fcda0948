"""A sweep on two cores and on one, and its share of evaluation: python -m benchmarks.cores"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import harness
from benchmarks.commands import Timing, time_command, write_sweep
from benchmarks.contenders import Engine, Shape, Task
from benchmarks.machine import become_a_worker, confined
from benchmarks.markdown import at_least, print_section, print_table, under

SPEED_UP, EVALUATION_PERCENT = 1.8, 10
EPOCHS = {"gmf": 3, "gmf_mlp": 1}
_PARTS = ["train_seconds", "validation_seconds", "test_seconds"]


def run_on(cores: int, sweep: dict[str, Any]) -> tuple[Timing, pd.DataFrame]:
    with TemporaryDirectory() as name, confined(cores):
        timing = time_command(*write_sweep(Path(name), **sweep), "--no-report")
        return timing, harness.load_results(Path(name, "run"))


def evaluation_shares(results: pd.DataFrame) -> Iterator[dict[str, str]]:
    for model, (train, validation, test) in results.groupby("model")[_PARTS].mean().iterrows():
        share = 100 * (validation + test) / (train + validation + test)
        seconds = {"Training, s": train, "Validation, s": validation, "Test, s": test}
        columns = {"Model": f"`{model}`"} | {k: f"{v:.2f}" for k, v in seconds.items()}
        yield columns | under(share, EVALUATION_PERCENT, "%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ml-1m")
    parser.add_argument("--repeats", type=int, default=8)
    parser.add_argument("--longer", type=int, default=1, help="multiplies the epochs")
    options = parser.parse_args()
    become_a_worker()
    epochs = {model: count * options.longer for model, count in EPOCHS.items()}
    sweep = {
        "datasets": [options.dataset],
        "models": [{"name": model, "params": {"epochs": n}} for model, n in epochs.items()],
        "params": {"dim": Shape.dim},
        "protocol": {"full": False},
        "repeats": options.repeats,
        "resources": {"gpus": 0, "compile": True, "cohort_size": Shape.cohort},
    }
    models = " and ".join(f"`{model}` (`epochs` {count})" for model, count in epochs.items())
    print_section(
        "Two cores against one",
        f"{options.repeats} repeats of {models} on {options.dataset}, with the refit. The whole "
        "command, with Ray and `--no-report`, is confined to the cores. Compiled code is in the "
        "cache beforehand. Fitting is the time from the first worker's start to the last fit.",
    )
    for model in epochs:
        Engine(Task(model, Shape(options.dataset)))  # compiles
    (one, results), (two, _) = run_on(1, sweep), run_on(2, sweep)
    spans = {
        "Whole command": (one.seconds, two.seconds, SPEED_UP),
        "Fitting": (one.phases["fitting"], two.phases["fitting"], None),
    }
    print_table(
        {"What": what, "One core, s": f"{a:.1f}", "Two cores, s": f"{b:.1f}"}
        | at_least(a / b, target)
        for what, (a, b, target) in spans.items()
    )
    print_section(
        "Sampled evaluation as a share of a fit",
        "A fit's mean times in that sweep on one core. The share is validation after each epoch "
        "and the test, with the drawing of their candidates. The draws and the test come once, so "
        "these short fits overstate it.",
    )
    print_table(evaluation_shares(results))


if __name__ == "__main__":
    main()
