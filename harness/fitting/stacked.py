"""Fits a cohort of stacked models on the engine."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import cast

import torch

from harness.contract import MiniBatchParams, StackedModel
from harness.data.dataset import Dataset
from harness.engine.cpu.stack import CpuStack
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.gpu.program import Unfusable
from harness.engine.gradient import can_compile
from harness.engine.layout import Layout
from harness.engine.stack import Stack
from harness.engine.trainer import Job, Position, Trainer
from harness.errors import FitError
from harness.fitting.outcomes import Heartbeat, Progress, Training, failure, finish, shared_judge
from harness.planning.fits import Fit
from harness.planning.trials import SPEED, Cohort
from harness.protocol.judge import Judge
from harness.protocol.stopping import is_hopeless
from harness.store.result import FitResult


def make_job(fit: Fit, judge: Judge) -> Job:
    refit_on = judge.split.known if fit.recipe.protocol.refit else None
    params = cast(MiniBatchParams, fit.recipe.params)
    hopeless = partial(is_hopeless, floor=fit.floor)
    return Job(params, judge.streams, judge.split.train, judge.validate, refit_on, hopeless)


def make_stack(layout: Layout, compiled: bool) -> Stack:
    if not layout.like.is_cuda:
        return CpuStack(layout, compiled)
    if compiled and torch.cuda.get_device_capability() >= (8, 0):
        from harness.engine.gpu.fused_stack import FusedStack  # it needs Triton

        with suppress(Unfusable):
            return FusedStack(layout)
    return DeviceStack(layout, compiled)


def make_trainer(cohort: Cohort, dataset: Dataset, device: torch.device) -> Trainer:
    model, params = cast(type[StackedModel], cohort.recipe.model), cohort.recipe.params
    layout = Layout(model, cast(MiniBatchParams, params), dataset.schema, device)
    stack = make_stack(layout, can_compile(device) if cohort.compile == "auto" else cohort.compile)
    row_seconds = cohort.recipe.row_seconds / SPEED["cpu" if device.type == "cpu" else "cuda"]
    return Trainer(stack, cohort.width, stack.narrowing_seconds / row_seconds)


def run_stacked(
    cohort: Cohort, dataset: Dataset, device: torch.device, heartbeat: Heartbeat
) -> Iterator[Progress | FitResult | None]:
    """None only gives other cohorts a turn."""
    judges = {fit.repeat: shared_judge(fit, dataset) for fit in cohort.fits}
    running = {make_job(fit, judges[fit.repeat]): fit for fit in cohort.fits}
    trainer = make_trainer(cohort, dataset, device)

    for event in trainer.train(list(running)):
        if event is None:
            yield None
            continue
        if isinstance(event, Position):
            done = {
                f.id: (j.rows, j.train_seconds + j.validation_seconds) for j, f in running.items()
            }
            yield Progress(event, done, {f.id: j.fewest_rows for j, f in running.items()})
            continue
        job, fit = event, running.pop(event)
        if job.trained is None:
            yield failure(fit, FitError(job.error))
            continue
        training = Training(
            rows=job.rows,
            seconds=job.train_seconds,
            validation_seconds=job.validation_seconds,
            parameter_count=trainer.layout.parameter_count,
            score=job.scores[job.best_epoch - 1],
            curve={"loss": job.losses, "validation": job.scores},
            best_step=job.best_epoch,
            hit_cap=not (job.out_of_patience or job.pruned),
            pruned=job.pruned,
            compiled=trainer.stack.compiled,
            diagnostics=job.trained.diagnostics(),
            more={"compile_seconds": job.compile_seconds},
        )
        yield finish(fit, judges[fit.repeat], job.trained, device, training, heartbeat)
        job.trained = None  # its memory is not needed while the others go on
