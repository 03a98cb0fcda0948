"""Fits a model that fits itself."""

import json
from collections.abc import Callable
from time import perf_counter
from typing import Any, cast

import numpy as np
import torch

from harness.contract import Context, PlainModel, Scorer, Selection
from harness.data.dataset import Dataset
from harness.engine.trainer import Position
from harness.fitting.outcomes import Progress, make_judge, success
from harness.planning.fits import Fit
from harness.protocol.judge import Judge
from harness.store.result import FitResult


def run_plain(
    fit: Fit, dataset: Dataset, device: torch.device, heartbeat: Callable[[Progress], None]
) -> FitResult:
    judge = make_judge(fit, dataset)
    model, values, arrays = train_plain(fit, judge, device, heartbeat)
    return success(fit, judge, model, device, values, arrays)


def train_plain(
    fit: Fit, judge: Judge, device: torch.device, heartbeat: Callable[[Progress], None]
) -> tuple[PlainModel, dict[str, Any], dict[str, np.ndarray]]:
    """Select on validation data, if there is anything to select, and then fit for the test."""
    kind, params = cast(type[PlainModel], fit.recipe.model), fit.recipe.params
    split, protocol = judge.split, judge.protocol
    began, validating = perf_counter(), 0.0
    rows, data, refitting = 0, split.train, False

    def progress(passes: int) -> None:
        done = rows + passes * len(data), perf_counter() - began
        heartbeat(Progress(Position(passes, refitting), {fit.id: done}))

    def validate(scorer: Scorer) -> float:
        nonlocal validating
        start = perf_counter()
        score = judge.validate(scorer)
        validating += perf_counter() - start
        return score

    context = Context(judge.streams.key("weights"), device, progress)
    progress(0)
    model = kind(params, judge.schema, context)
    selection = model.select(data, validate)
    if selection is None and fit.recipe.contested:  # the selection is between the grid's points
        model.fit(data)
        selection = Selection({}, validate(model), kind.passes(params))

    values: dict[str, Any] = {"hit_epoch_cap": False, "compiled": False}
    arrays = {}
    if selection:
        rows, refitting = selection.passes * len(data), True
        params = params.model_copy(update=selection.chosen)
        values |= {
            f"val_{protocol.select}": selection.score * protocol.sign,
            "chosen": json.dumps(selection.chosen),
            "best_epoch": selection.best_step,
            "hit_epoch_cap": selection.hit_cap,
        }
        for name, curve in selection.curve.items():
            arrays[f"curve.{name}"] = np.array(curve) * (
                protocol.sign if name == "validation" else 1
            )
    data = split.train if selection and not protocol.refit else split.known
    model = kind(params, judge.schema, context)
    model.fit(data)
    values |= {
        "parameter_count": model.parameter_count(),
        "train_rows": rows + kind.passes(params) * len(data),
        "train_seconds": perf_counter() - began - validating,
        "validation_seconds": validating,
    }
    return model, values, arrays
