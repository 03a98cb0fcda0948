"""What comes of a fit, whichever kind its model is: progress, and then a result."""

import json
import traceback
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from harness.contract import Scorer
from harness.data.dataset import Dataset
from harness.engine.trainer import Position
from harness.errors import FitError
from harness.planning.fits import Fit
from harness.protocol.judge import Judge
from harness.protocol.ranking import RankingJudge
from harness.protocol.rating import RatingJudge
from harness.protocol.splits import make_split
from harness.protocol.streams import Streams
from harness.store.manifest import library_versions, processor_name
from harness.store.result import FitResult


@dataclass(frozen=True)
class Progress:
    """Where a cohort stands: for each unfinished fit, its rows and its busy seconds so far."""

    position: Position
    fits: dict[str, tuple[int, float]]
    fewest_rows: dict[str, int] = field(default_factory=dict)  # in all, where that is known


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
    return {"recipe": json.dumps(about)} | ({"searched": fit.choice} if fit.choice else {})


def make_judge(fit: Fit, dataset: Dataset) -> Judge:
    protocol, streams = fit.recipe.protocol, Streams(fit.recipe.seed, fit.repeat)
    kind = RankingJudge if protocol.task == "ranking" else RatingJudge
    return kind(make_split(dataset, protocol, streams), dataset.schema, protocol, streams)


_judges: WeakValueDictionary[object, Judge] = WeakValueDictionary()


def shared_judge(fit: Fit, dataset: Dataset) -> Judge:
    """Cohorts that run side by side draw each split and its candidates once."""
    key = dataset, fit.recipe.protocol.model_dump_json(), fit.recipe.seed, fit.repeat
    return _judges.get(key) or _judges.setdefault(key, make_judge(fit, dataset))


def success(
    fit: Fit,
    judge: Judge,
    scorer: Scorer,
    device: torch.device,
    values: dict[str, Any],
    arrays: dict[str, np.ndarray],
) -> FitResult:
    """Test the trained model, unless it is a candidate. It fails after all if it scores NaN."""
    values |= {
        "device": device.type,
        "hardware": torch.cuda.get_device_name() if device.type == "cuda" else processor_name(),
    }
    if fit.candidate:
        return FitResult(fit.id, "ok", None, values | _describe(fit), arrays)
    began = perf_counter()
    try:
        metrics, evidence = judge.test(scorer)
    except FitError as error:
        return failure(fit, error)
    values |= judge.counts() | {"test_seconds": perf_counter() - began}
    arrays |= {f"evidence.{name}": column for name, column in evidence.items()}
    return FitResult(fit.id, "ok", None, metrics | values | _describe(fit), arrays)
