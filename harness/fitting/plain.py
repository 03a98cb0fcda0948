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
from harness.protocol.stopping import is_hopeless
from harness.store.result import FitResult


class _Pruned(Exception):
    """Ends a candidate from inside its model's `select`."""


def run_plain(
    fit: Fit, dataset: Dataset, device: torch.device, heartbeat: Callable[[Progress], None]
) -> FitResult:
    judge = make_judge(fit, dataset)
    model, values, arrays = train_plain(fit, judge, device, heartbeat)
    return success(fit, judge, model, device, values, arrays)


def train_plain(
    fit: Fit, judge: Judge, device: torch.device, heartbeat: Callable[[Progress], None]
) -> tuple[PlainModel, dict[str, Any], dict[str, np.ndarray]]:
    """Select on validation data, if there is anything to select, and then fit for the test.

    A search's candidate has no test, so it ends with the selection.
    """
    kind, params = cast(type[PlainModel], fit.recipe.model), fit.recipe.params
    split, protocol = judge.split, judge.protocol

    def clock() -> float:
        """Steps that are still queued on a GPU belong to training."""
        if device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return perf_counter()

    began, validating = perf_counter(), 0.0
    rows, data, refitting = 0, split.train, False
    passes_done = 0
    scores: list[float] = []

    def progress(passes: int) -> None:
        nonlocal passes_done
        passes_done = passes
        done = rows + passes * len(data), perf_counter() - began
        heartbeat(Progress(Position(passes, refitting), {fit.id: done}))

    def validate(scorer: Scorer) -> float:
        nonlocal validating
        start = clock()
        scores.append(judge.validate(scorer))
        validating += perf_counter() - start
        if is_hopeless(scores, fit.floor):
            raise _Pruned
        return scores[-1]

    context = Context(judge.streams.key("weights"), device, progress)
    progress(0)
    model = kind(params, judge.schema, context)
    values: dict[str, Any] = {"hit_epoch_cap": False, "compiled": False}
    try:
        selection = model.select(data, validate)
    except _Pruned:
        selection = Selection({}, max(scores), passes_done, {"validation": scores})
        values["pruned"] = True
    if selection is None and fit.recipe.contested:  # the selection is between settings
        model.fit(data)
        selection = Selection({}, validate(model), kind.passes(params))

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
    if not fit.candidate:
        data = split.train if selection and not protocol.refit else split.known
        model = kind(params, judge.schema, context)
        model.fit(data)
        values["parameter_count"] = model.parameter_count()
        rows += kind.passes(params) * len(data)
    values |= {
        "train_rows": rows,
        "train_seconds": clock() - began - validating,
        "validation_seconds": validating,
    }
    return model, values, arrays
