"""What a worker does with a trial: split, train and score. It knows nothing of Ray or files."""

import json
import traceback
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any, cast

import numpy as np
import torch

from harness.contract import MiniBatchParams, PlainModel, Scorer, StackedModel
from harness.data.dataset import Dataset
from harness.engine.cpu_stack import CpuStack
from harness.engine.device_stack import DeviceStack
from harness.engine.gradient import can_compile
from harness.engine.layout import Layout
from harness.engine.trainer import Job, Position, Trainer
from harness.errors import FitError
from harness.planning.fits import Fit
from harness.planning.trials import SPEED, Cohort, Trial
from harness.protocol.ranking import RankingJudge
from harness.protocol.splits import make_split
from harness.protocol.streams import Streams
from harness.store.manifest import library_versions, processor_name
from harness.store.result import FitResult

WORKER_ENVIRONMENT = {
    # Without these glibc returns each step's buffers to the system, and page faults cost up to 3×.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "OMP_NUM_THREADS": "1",
}

_REBUILD_SECONDS = {True: 5.0, False: 0.1}  # to compile or trace a narrower stack


@dataclass(frozen=True)
class Progress:
    """Where a cohort stands: for each unfinished fit, its rows and its busy seconds so far."""

    position: Position
    fits: dict[str, tuple[int, float]]


def run_trial(trial: Trial, datasets: Mapping[str, Dataset]) -> Iterator[Progress | FitResult]:
    """Yields each fit's result as it ends. Cohorts take turns, on a GPU each on its own stream."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    device = torch.device(trial.device)
    turns = deque(
        (
            run_cohort(cohort, datasets[cohort.recipe.dataset], device),
            torch.cuda.Stream() if trial.device == "cuda" else None,
        )
        for cohort in trial.cohorts
    )
    while turns:
        events, stream = turns.popleft()
        with torch.cuda.stream(stream) if stream else nullcontext():
            event = next(events, None)
        if event:
            turns.append((events, stream))
            yield event


def run_cohort(
    cohort: Cohort, dataset: Dataset, device: torch.device
) -> Iterator[Progress | FitResult]:
    """A result for every fit. Errors come back as data, since Ray would retry an exception."""
    left = {fit.id: fit for fit in cohort.fits}
    try:
        run = _run_stacked if cohort.recipe.stacks else _run_plain
        for event in run(cohort, dataset, device):
            if isinstance(event, FitResult):
                del left[event.fit_id]
            yield event
    except Exception as error:
        yield from (failure(fit, error) for fit in left.values())


def failure(fit: Fit, error: Exception) -> FitResult:
    if isinstance(error, FitError):
        return FitResult(fit.id, "failed", str(error), _describe(fit))
    details = {"traceback": "".join(traceback.format_exception(error))}
    return FitResult(fit.id, "failed", f"{type(error).__name__}: {error}", _describe(fit) | details)


def _describe(fit: Fit) -> dict[str, Any]:
    """Lets a fit's file be understood after the manifest has moved on to other fits."""
    recipe = fit.recipe
    about = {
        "dataset": recipe.dataset,
        "fingerprint": recipe.fingerprint,
        "model": f"{recipe.model.__module__}:{recipe.model.__qualname__}",
        "params": recipe.params.model_dump(mode="json"),
        "protocol": recipe.protocol.model_dump(mode="json"),
        "seed": recipe.seed,
        "repeat": fit.repeat,
        "versions": library_versions(),
    }
    return {"recipe": json.dumps(about)}


def make_judge(fit: Fit, dataset: Dataset) -> RankingJudge:
    protocol, streams = fit.recipe.protocol, Streams(fit.recipe.seed, fit.repeat)
    return RankingJudge(make_split(dataset, protocol, streams), dataset.schema, protocol, streams)


def _score(
    fit: Fit,
    judge: RankingJudge,
    scorer: Scorer,
    device: torch.device,
    values: dict[str, Any],
    arrays: dict[str, np.ndarray],
) -> FitResult:
    began = perf_counter()
    try:
        metrics, evidence = judge.test(scorer)
    except FitError as error:
        return failure(fit, error)
    values |= {
        "test_seconds": perf_counter() - began,
        "device": device.type,
        "hardware": torch.cuda.get_device_name() if device.type == "cuda" else processor_name(),
    }
    arrays |= {f"evidence.{name}": column for name, column in evidence.items()}
    return FitResult(fit.id, "ok", None, metrics | values | _describe(fit), arrays)


def _run_plain(cohort: Cohort, dataset: Dataset, device: torch.device) -> Iterator[FitResult]:
    """With nothing to select, a model fits once, on training and validation rows together."""
    for fit in cohort.fits:
        try:
            judge = make_judge(fit, dataset)
            kind = cast(type[PlainModel], fit.recipe.model)
            model = kind(fit.recipe.params, dataset.schema, judge.streams.key("weights"))
            began = perf_counter()
            model.fit(judge.split.known)
            values = {
                "train_seconds": perf_counter() - began,
                "train_rows": len(judge.split.known),
                "parameter_count": model.parameter_count(),
                "hit_epoch_cap": False,
                "compiled": False,
            }
            yield _score(fit, judge, model, device, values, {})
        except Exception as error:
            yield failure(fit, error)


def make_job(fit: Fit, judge: RankingJudge) -> Job:
    refit_on = judge.split.known if judge.protocol.refit else None
    params = cast(MiniBatchParams, fit.recipe.params)
    return Job(params, judge.streams, judge.split.train, judge.validate, refit_on)


def make_trainer(cohort: Cohort, dataset: Dataset, device: torch.device) -> Trainer:
    model, params = cast(type[StackedModel], cohort.recipe.model), cohort.recipe.params
    layout = Layout(model, cast(MiniBatchParams, params), dataset.schema, device)
    compiled = can_compile(device) if cohort.compile == "auto" else cohort.compile
    stack = CpuStack(layout, compiled) if device.type == "cpu" else DeviceStack(layout, compiled)
    row_seconds = model.cost * 1e-6 / SPEED["cpu" if device.type == "cpu" else "cuda"]
    return Trainer(stack, cohort.width, _REBUILD_SECONDS[compiled] / row_seconds)


def _run_stacked(
    cohort: Cohort, dataset: Dataset, device: torch.device
) -> Iterator[Progress | FitResult]:
    by_repeat = {fit.repeat: fit for fit in cohort.fits}
    judges = {repeat: make_judge(fit, dataset) for repeat, fit in by_repeat.items()}
    running = {make_job(fit, judges[fit.repeat]): fit for fit in cohort.fits}
    trainer = make_trainer(cohort, dataset, device)

    for event in trainer.train(list(running)):
        if isinstance(event, Position):
            yield Progress(
                event,
                {
                    f.id: (j.rows, j.train_seconds + j.validation_seconds)
                    for j, f in running.items()
                },
            )
            continue
        job, fit = event, running.pop(event)
        if job.trained is None:
            yield failure(fit, FitError(job.error))
            continue
        values = {
            f"val_{fit.recipe.protocol.select}": job.scores[job.best_epoch - 1],
            "best_epoch": job.best_epoch,
            "hit_epoch_cap": not job.out_of_patience,
            "parameter_count": trainer.layout.parameter_count,
            "train_rows": job.rows,
            "train_seconds": job.train_seconds,
            "validation_seconds": job.validation_seconds,
            "compiled": trainer.stack.compiled,
        }
        diagnostics = job.trained.diagnostics()
        arrays = {
            "curve.loss": np.array(job.losses),
            "curve.validation": np.array(job.scores),
            "diagnostics.name": np.array(list(diagnostics), dtype=str),
            "diagnostics.value": np.array(list(diagnostics.values())),
        }
        yield _score(fit, judges[fit.repeat], job.trained, device, values, arrays)
        job.trained = None  # its memory is not needed while the others go on
