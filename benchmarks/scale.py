"""Time and memory against the size of a user's file: python -m benchmarks.scale [MILLIONS ...]

For each million interactions there are 10,000 users and 5,000 items. A fresh process with an empty
cache loads the CSV file, splits it, and trains and validates `gmf` for an epoch, on one core.
"""

import argparse
import os
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import pyarrow as pa
import torch
from pyarrow import csv

from harness.config.datasets import Generator
from harness.data.synthetic import generate
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.fitting.trial import WORKER_ENVIRONMENT
from harness.planning.trials import Cohort
from harness.running.run import Run
from harness.store.manifest import processor_name

SWEEP = """
protocol: {task: ranking, refit: false}
datasets: [{name: scale, interactions: rows.csv}]
models: [{name: gmf, params: {epochs: 1}}]
repeats: 1
"""


def write(folder: Path, millions: float) -> None:
    sizes = {"users": 10_000, "items": 5_000, "interactions": 1_000_000}
    spec = Generator(**{name: round(size * millions) for name, size in sizes.items()})
    rows = generate(spec).interactions.sample(frac=1, random_state=0)
    csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), folder / "rows.csv")
    (folder / "scale.yaml").write_text(SWEEP)


def measure(folder: Path, compiled: bool) -> list[float]:
    """Seconds to load, split, train and validate, and the peak of resident memory in GB."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    began = perf_counter()
    plan = Run.prepare(folder / "scale.yaml", folder / "run", None, {}, demo=False).plan
    loaded = perf_counter()
    (fit,), dataset = plan.fits, plan.datasets["scale"]
    job = make_job(fit, make_judge(fit, dataset))
    split = perf_counter()
    for _ in make_trainer(Cohort((fit,), compiled), dataset, torch.device("cpu")).train([job]):
        pass
    if job.error:
        raise SystemExit(job.error)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [loaded - began, split - loaded, job.train_seconds, job.validation_seconds, peak]


def in_a_fresh_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[1, 3, 10])
    parser.add_argument("--compile", action="store_true", help="compiling is not timed")
    options = parser.parse_args()
    print(processor_name())
    print("| Million rows | Load, s | Split, s | Epoch, s | Validate, s | Peak, GB |")
    for millions in options.millions:
        with TemporaryDirectory() as name:
            os.environ.update(WORKER_ENVIRONMENT, HARNESS_CACHE_DIR=name)
            in_a_fresh_process(write, Path(name), millions)
            figures = in_a_fresh_process(measure, Path(name), options.compile)
        print(f"| {millions:g} | {' | '.join(f'{x:.2f}' for x in figures)} |", flush=True)


if __name__ == "__main__":
    main()
