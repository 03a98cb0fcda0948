"""Every model and command on large, sparse shapes: python -m benchmarks.shapes [SHAPE ...]"""

import argparse
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any, cast

import torch

from benchmarks.commands import write_sweep
from benchmarks.machine import become_a_worker
from benchmarks.markdown import print_section, print_table
from harness.contract import Context, Scorer, TorchModel
from harness.data.dataset import Dataset
from harness.engine.batches import rating_scale
from harness.engine.loop import Looped
from harness.engine.trained import Trained
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.planning.fits import Fit
from harness.planning.registry import MODELS, find_model
from harness.planning.spaces import starting_params
from harness.planning.trials import Cohort
from harness.protocol.judge import Judge
from harness.running.run import Run

_LIKE_ML_20M = {"users": 138_493, "items": 26_744, "interactions": 20_000_263, "skew": 1}
SHAPES: dict[str, dict[str, Any]] = {
    "book-crossing": {"name": "book-crossing"},
    "ml-20m-shape": {"name": "synthetic", "generator": _LIKE_ML_20M},
}
_SHORT = {"iterations": 2, "steps": 3, "nmf_iterations": 1}
_SECONDS = 2  # of the steps of a model that trains by batches
_TEST_USERS = 500
_CPU = torch.device("cpu")
_inherited: dict[str, Any] = {}  # by the process that measures a model, without a copy


class _EnoughError(Exception):
    pass


def _stacked(fit: Fit, judge: Judge, dataset: Dataset) -> tuple[float, Scorer]:
    """Seconds a row, after a first block that also compiles, and the model as it then is."""
    job, trainer = make_job(fit, judge), make_trainer(Cohort((fit,), True), dataset, _CPU)
    next(blocks := trainer.train([job]))
    began, before = process_time(), job.rows
    for _ in blocks:
        if process_time() - began > _SECONDS:
            break
    pace = (process_time() - began) / (job.rows - before)
    scale = None if trainer.layout.ranks else rating_scale(job.train)
    return pace, Trained(trainer.layout, trainer.stack.weights(0), scale)


def _looped(fit: Fit, judge: Judge) -> tuple[float, Scorer]:
    steps: list[tuple[float, int]] = []  # when each began, and its rows

    class Timed(fit.recipe.model):  # type: ignore[name-defined]
        def loss(self, batch: Any) -> torch.Tensor:
            steps.append((process_time(), len(batch.items)))
            if len(steps) > 3 and steps[-1][0] - steps[1][0] > _SECONDS:
                raise _EnoughError
            return super().loss(batch)

    model = Looped(Timed, fit.recipe.params, judge.schema, Context(order=judge.order))
    with suppress(_EnoughError):
        model.fit(judge.split.train)
    return (steps[-1][0] - steps[1][0]) / sum(rows for _, rows in steps[1:-1]), model


def _plain(fit: Fit, judge: Judge) -> tuple[float, Scorer]:
    kind: Any = fit.recipe.model
    model, rows = (
        kind(fit.recipe.params, judge.schema, Context(order=judge.order)),
        judge.split.train,
    )
    began = process_time()
    model.fit(rows)
    return (process_time() - began) / len(rows) / kind.passes(model.params), model


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _measure() -> tuple[float, float, float]:
    """Seconds a training row, seconds of the test, and the bytes that both added."""
    fit, judge, dataset = (_inherited[key] for key in ("fit", "judge", "dataset"))
    before = _peak()
    if fit.recipe.stacks:
        pace, scorer = _stacked(fit, judge, dataset)
    else:
        pace, scorer = (_looped if issubclass(fit.recipe.model, TorchModel) else _plain)(fit, judge)
    judge.test(scorer)  # which may compile
    began = process_time()
    judge.test(scorer)
    return pace, process_time() - began, _peak() - before


def _compare(fit: Fit, judge: Judge, dataset: Dataset, most_seconds: float) -> dict[str, str]:
    recipe = fit.recipe
    if not recipe.stacks and not issubclass(recipe.model, TorchModel):
        # It fits one setting, and does not choose among several.
        params = starting_params(recipe.params, recipe.model.space, recipe.label)
        fit = Fit(recipe := recipe.with_params(params, dataset.schema), 0)
        passes = cast(Any, recipe.model).passes(params)
        if passes * recipe.row_seconds * recipe.interactions > most_seconds:
            return _row(fit, dataset, None)
    _inherited.update(fit=fit, judge=judge, dataset=dataset)
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return _row(fit, dataset, pool.submit(_measure).result())


def _row(fit: Fit, dataset: Dataset, found: tuple[float, float, float] | None) -> dict[str, str]:
    recipe = fit.recipe
    rows = recipe.interactions * getattr(recipe.params, "rows_per_interaction", 1)
    tests = len(dataset.schema.users) / _TEST_USERS if recipe.protocol.task == "ranking" else 1
    units = {"A pass, s": rows, "The test, s": tests, "GB": 1e-9}
    declared = recipe.row_seconds, recipe.evaluation.test, recipe.expected_bytes
    return {"Model": f"`{recipe.label}`"} | {
        title: (f"{found[n] * unit:,.2f}" if found else "not run") + f" ({declared[n] * unit:,.2f})"
        for n, (title, unit) in enumerate(units.items())
    }


def models_on(shape: str, names: list[str], most_seconds: float) -> Iterator[dict[str, str]]:
    for task in "ranking", "rating":
        if not (chosen := [name for name in names if find_model(name).task == task]):
            continue
        known = {key for name in chosen for key in find_model(name).Params.model_fields}
        keys = {"params": {key: value for key, value in _SHORT.items() if key in known}}
        keys |= {"protocol": {"test_users": _TEST_USERS if task == "ranking" else "all"}}
        with TemporaryDirectory() as scratch:
            path, *_ = write_sweep(
                Path(scratch), task, datasets=[SHAPES[shape]], models=chosen, repeats=1, **keys
            )
            plan = Run.prepare(path, Path(scratch, "run"), None, {}, False, "local").plan
        (dataset,) = plan.datasets.values()
        judge = make_judge(plan.fits[0], dataset)
        for fit in plan.fits:
            if why := plan.refused.get(fit.id):
                yield {"Model": f"`{fit.recipe.label}`", "A pass, s": f"Skipped: {why[:60]}…"}
            else:
                yield _compare(fit, judge, dataset, most_seconds)


def commands_on(shape: str) -> Iterator[dict[str, str]]:
    models = ["popularity", {"name": "gmf", "params": {"epochs": 1}}]
    with TemporaryDirectory() as scratch:
        keys = {"protocol": {"refit": False}, "keep": ["models"], "repeats": 1}
        sweep = write_sweep(Path(scratch), datasets=[SHAPES[shape]], models=models, **keys)
        run = f"{scratch}/run"
        for title, command in {
            "`run --dry-run`": ["run", *sweep, "--dry-run"],
            "`run`": ["run", *sweep, "--no-report"],
            "`run`, with nothing to do": ["run", *sweep, "--no-report"],
            "`report`": ["report", run],
            "`recommend`, for all users": ["recommend", run, "--model", "gmf"],
            "`export --splits`": ["export", run, "--splits", f"{scratch}/splits"],
            "`export --artefact`": ["export", run, "--artefact", f"{scratch}/run.zip"],
        }.items():
            began, used = perf_counter(), sum(os.times()[2:4])
            words = [sys.executable, "-m", f"harness.{command[0]}", *command[1:]]
            subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
            seconds = {
                "Seconds": perf_counter() - began,
                "Of the processor": sum(os.times()[2:4]) - used,
            }
            yield {"Command": title} | {name: f"{value:.1f}" for name, value in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    add("--models", nargs="*", default=list(MODELS), choices=list(MODELS), metavar="NAME")
    add("--no-commands", action="store_true")
    add("--most-seconds", type=float, default=60, help="leave out a fit that declares more")
    options = parser.parse_args()
    if not SHAPES.keys() >= set(options.shapes):
        parser.error(f"the shapes are {', '.join(SHAPES)}")
    become_a_worker()
    for shape in options.shapes:
        print_section(
            f"On {shape}",
            "Processor time on one core, at each model's defaults. What the model declares, and "
            "--dry-run goes by, is in brackets. A pass goes once through the training rows. For a "
            f"model that trains by batches it is extrapolated from {_SECONDS} s, and for any other "
            "it includes a share of the set-up. A ranking test is extrapolated from "
            f"{_TEST_USERS} users. Memory includes the compilers', of 0.2 to 0.4 GB.",
        )
        print_table(models_on(shape, options.models, options.most_seconds))
        if not options.no_commands:
            print_table(commands_on(shape))


if __name__ == "__main__":
    main()
