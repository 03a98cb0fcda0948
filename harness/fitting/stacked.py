"""Fits a cohort of stacked models on the engine."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch

from harness.contract import MiniBatchParams, StackedModel
from harness.contract.isolation import isolated
from harness.data.dataset import Dataset
from harness.engine.collapse import Watch
from harness.engine.cpu.stack import CpuStack
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.gpu.program import Unfusable
from harness.engine.gradient import can_compile
from harness.engine.jobs import Job, weights_seed
from harness.engine.layout import Layout
from harness.engine.rehearsal import rehearse
from harness.engine.stack import Stack
from harness.engine.trainer import Position, Trainer
from harness.errors import FitError
from harness.fitting.outcomes import Heartbeat, Progress, Training, failure, finish, shared_judge
from harness.kernels.fallback import FUSING, CompileError, compiling
from harness.planning.fits import Fit
from harness.planning.trials import SPEED, Cohort
from harness.protocol.judge import Judge
from harness.protocol.streams import Streams
from harness.store.result import FitResult

Turns = Iterator[Progress | FitResult | None]
"""A cohort's events. None only gives the others a turn."""


def make_job(fit: Fit, judge: Judge) -> Job:
    return Job(
        cast(MiniBatchParams, fit.recipe.params),
        judge.streams,
        judge.split.train,
        judge.validate,
        judge.split.known if fit.recipe.protocol.refit else None,
        fit.floor,
        Watch(judge),
        judge.unseen_items_exist,
    )


def make_stack(layout: Layout, compiled: bool, fused: bool = True) -> Stack:
    if not layout.like.is_cuda:
        return CpuStack(layout, compiled)
    if compiled and fused and torch.cuda.get_device_capability() >= (8, 0):
        with compiling(FUSING), suppress(Unfusable):
            from harness.engine.gpu.fused_stack import FusedStack  # it needs Triton

            return FusedStack(layout)
    return DeviceStack(layout, compiled)


def make_trainer(
    cohort: Cohort, dataset: Dataset, device: torch.device, fused: bool = True
) -> Trainer:
    model = cast(type[StackedModel], cohort.recipe.model)
    params, *mates = (cast(MiniBatchParams, fit.recipe.params) for fit in cohort.fits)
    seed = weights_seed(Streams(cohort.recipe.seed, cohort.fits[0].repeat))
    layout = Layout(model, params, dataset.schema, device, mates=mates, seed=seed)
    rehearse(layout)
    compiled = can_compile(device) if cohort.compile == "auto" else cohort.compile
    stack = make_stack(layout, compiled, fused)
    row_seconds = cohort.recipe.row_seconds / SPEED["cpu" if device.type == "cpu" else "cuda"]
    return Trainer(stack, cohort.width, stack.narrowing_seconds / row_seconds)


def run_stacked(
    cohort: Cohort, dataset: Dataset, device: torch.device, heartbeat: Heartbeat
) -> Turns:
    """Under `compile: auto`, a step that cannot be built gives way to the next slower one.

    The unfinished fits then begin again, just as they would on a machine without that step.
    """
    fused = True
    while True:
        try:
            for event in _run(cohort, dataset, device, heartbeat, fused):
                if isinstance(event, FitResult):
                    cohort = cohort.without({event.fit_id})
                yield event
            return
        except CompileError as error:
            if cohort.compile != "auto":
                raise
            error.note_fallback()
            if error.path == FUSING:
                fused = False
            else:
                cohort = replace(cohort, compile=False)


def _run(
    cohort: Cohort, dataset: Dataset, device: torch.device, heartbeat: Heartbeat, fused: bool
) -> Turns:
    judges = {fit.repeat: shared_judge(fit, dataset) for fit in cohort.fits}
    running = {make_job(fit, judges[fit.repeat]): fit for fit in cohort.fits}
    trainer = make_trainer(cohort, dataset, device, fused)

    for event in trainer.train(list(running)):
        if event is None:
            yield None
        elif isinstance(event, Position):
            done = {
                f.id: (j.rows, j.train_seconds + j.validation_seconds) for j, f in running.items()
            }
            yield Progress(event, done, {f.id: j.fewest_rows for j, f in running.items()})
        else:
            fit = running.pop(event)
            with isolated(event.seed):
                result = _result(fit, event, judges[fit.repeat], trainer.stack, heartbeat)
            event.trained = None  # its memory is not needed while the others go on
            yield result


def _result(fit: Fit, job: Job, judge: Judge, stack: Stack, heartbeat: Heartbeat) -> FitResult:
    if job.trained is None:
        return failure(fit, cast(FitError, job.error))
    try:
        diagnostics = job.trained.diagnostics()
    except FitError as error:
        return failure(fit, error)
    training = Training(
        rows=job.rows,
        seconds=job.train_seconds,
        validation_seconds=job.validation_seconds,
        parameter_count=stack.layout.parameter_count,
        score=job.stopper.best_score,
        curve=job.stopper.curve,
        best_step=job.stopper.best_step,
        hit_cap=job.stopper.hit_cap,
        pruned=job.stopper.pruned,
        compiled=stack.compiled,
        diagnostics=diagnostics,
        more={"compile_seconds": job.compile_seconds, "restarts": job.restarts},
    )
    return finish(fit, judge, job.trained, stack.layout.like.device, training, heartbeat)
