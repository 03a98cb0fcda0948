"""The engine beside the plain loop, on one core: python -m benchmarks.engine [MODEL ...]

Both run in this process, with one thread and the workers' allocator settings, and take turns, so
that a noisy machine slows both. The engine's time includes shuffling and drawing negatives; the
plain loop gets its batches ready-made. Compiling and evaluation count for neither.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import torch

from benchmarks.plain_loop import PlainLoop
from harness.api import Run
from harness.engine.batches import Batches
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.fitting.trial import WORKER_ENVIRONMENT
from harness.planning.trials import Cohort
from harness.store.manifest import processor_name

PLAIN_STEPS_A_TURN = 40


def measure(run: Run, label: str, seconds: float, compiled: bool) -> tuple[float, float]:
    """Rows a second: the plain loop's, and the engine's over a whole cohort."""
    fits = tuple(fit for fit in run.plan.fits if fit.recipe.label == label)
    (dataset,) = run.plan.datasets.values()
    jobs = [make_job(fit, make_judge(fit, dataset)) for fit in fits]
    trainer = make_trainer(Cohort(fits, compiled), dataset, torch.device("cpu"))
    loop = PlainLoop(trainer.layout, trainer.layout.initial_weights(0))
    block = next(Batches(trainer.layout, jobs[0].train, 0).epoch())
    size = jobs[0].params.batch_size
    batches = list(zip(*(column[:, :size] for column in block[:3]), strict=True))

    def turns() -> Iterator[tuple[float, float, float, float]]:
        plain_rows, plain_seconds = 0, 0.0
        for _ in trainer.train(jobs):
            began = perf_counter()
            for _ in range(PLAIN_STEPS_A_TURN):
                loop.step(*batches[plain_rows // size % len(batches)])
                plain_rows += size
            plain_seconds += perf_counter() - began
            rows, spent = sum(job.rows for job in jobs), sum(job.train_seconds for job in jobs)
            yield plain_rows, plain_seconds, rows, spent

    totals = turns()
    first = last = next(totals)  # the first turn warms up
    for last in totals:
        if last[3] - first[3] > seconds:
            break
    plain_rows, plain_seconds, rows, spent = (b - a for a, b in zip(first, last, strict=True))
    return plain_rows / plain_seconds, rows / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["gmf", "gmf_mlp", "ifdnamf"])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--dataset", default="ml-1m")
    parser.add_argument("--dim", type=int, default=40)
    parser.add_argument("--cohort", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=15, help="of the engine's, per model")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    if not WORKER_ENVIRONMENT.items() <= os.environ.items():  # glibc reads them at start-up
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    changes = {
        "datasets": [options.dataset],
        "models": options.models,
        "repeats": options.cohort,
        "params.dim": options.dim,
    }
    run = Run.prepare("ranking", None, options.data_dir, changes, demo=False)
    print(f"{options.dataset}, dim {options.dim}, cohort of {options.cohort}; {processor_name()}")
    print(f"{'model':<12}{'plain M rows/s':>16}{'engine M rows/s':>17}{'ratio':>8}")
    for label in options.models:
        plain, engine = measure(run, label, options.seconds, not options.no_compile)
        print(f"{label:<12}{plain / 1e6:>16.3f}{engine / 1e6:>17.3f}{engine / plain:>7.1f}×")


if __name__ == "__main__":
    main()
