"""Whole searches beside irspack's, on one core: python -m benchmarks.searches [MODEL ...]

The first run installs irspack from PyPI, into an environment of its own in the cache folder.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import pandas as pd

from benchmarks.baselines import MODELS, ask_irspack
from benchmarks.commands import write_sweep
from benchmarks.machine import become_a_worker
from benchmarks.markdown import at_least, print_section, print_table
from benchmarks.peer_fits import tried_params
from harness.fitting.outcomes import make_judge
from harness.running.executors import InProcess
from harness.running.run import Run

TARGET = 3


def search(model: str, dataset: str, trials: int, folder: Path) -> tuple[float, Run]:
    sweep, _, out, *_ = write_sweep(
        folder,
        datasets=[dataset],
        models=[model],
        protocol={"candidates": "all", "k": [10], "refit": False},
        search={"trials": trials},
        repeats=1,
    )
    run = replace(Run.prepare(sweep, out, None, {}, demo=False), executor=InProcess())
    began = process_time()
    run.execute(report=False)
    return process_time() - began, run


def compare(model: str, dataset: str, trials: int) -> dict[str, str]:
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        search(model, dataset, 2, Path(first))  # compiles or loads the kernels
        ours, run = search(model, dataset, trials, Path(second))
        tried = pd.read_parquet(run.folder.path / "candidates.parquet")
    (fit,) = run.plan.fits
    candidates = tried_params(fit.recipe, tried)
    judge = make_judge(fit, run.plan.datasets[dataset])
    rows = {"train": judge.split.train, "validation": judge.split.validation}
    theirs, scores = ask_irspack(model, candidates, judge.schema, rows)
    return {
        "Model": f"`{model}`",
        "A search": f"{ours:.1f} s",
        "irspack's": f"{theirs:.1f} s",
        **at_least(theirs / ours, TARGET),
        "Best NDCG@10": f"{tried['val_full_ndcg@10'].max():.4f}",
        "Of irspack's": f"{scores.max():.4f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS, "ease"])
    parser.add_argument("--dataset", default="ml-1m")
    parser.add_argument("--trials", type=int, default=30)
    options = parser.parse_args()
    if not {*MODELS, "ease"} >= set(options.models):
        parser.error(f"the models are {', '.join(MODELS)} and ease")
    become_a_worker()
    print_section(
        "Searches beside irspack",
        f"The processor time of {options.trials} candidates from each model's default space, on "
        f"{options.dataset}, each validated on the full catalogue. irspack fits and evaluates the "
        "same candidates on the same split. Our time also has proposing and storing them, and "
        "fitting and testing the winner. Both have one thread, and our kernels are compiled "
        "beforehand. NDCG is on the validation rows, by each library's own evaluation.",
    )
    print_table(compare(model, options.dataset, options.trials) for model in options.models)


if __name__ == "__main__":
    main()
