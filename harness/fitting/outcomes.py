"""What comes of a fit, whichever kind its model is: progress, and then a result."""

import json
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from harness.config.protocol import Protocol
from harness.contract import Scorer
from harness.data.dataset import Dataset
from harness.engine.trainer import Position
from harness.errors import FitError
from harness.fitting.keeping import keep_model
from harness.kernels import fallback
from harness.planning.fits import Fit
from harness.protocol.judge import Judge
from harness.protocol.ranking import RankingJudge
from harness.protocol.rating import RatingJudge
from harness.protocol.splits import make_split
from harness.protocol.stopping import still_improving
from harness.protocol.streams import Streams
from harness.store.manifest import library_versions, processor_name
from harness.store.models import ModelPiece
from harness.store.result import MODEL_CHECKSUM, FitResult
from harness.system.digests import first_party, import_root


@dataclass(frozen=True)
class Progress:
    """Where a cohort stands: for each unfinished fit, its rows and its busy seconds so far."""

    position: Position
    fits: dict[str, tuple[int, float]]
    fewest_rows: dict[str, int] = field(default_factory=dict)  # in all, where that is known
    tested: float | None = None  # once a fit's test has begun, the share of it that is done


Heartbeat = Callable[[Progress | ModelPiece], None]
"""Takes what cannot be yielded: the progress of a plain model or of a test, and a kept model."""


def ignore_heartbeat(event: Progress | ModelPiece) -> None:
    pass


@dataclass
class Training:
    """What it took to train a model, and what validation data chose. Higher scores are better."""

    rows: int = 0
    seconds: float = 0.0
    validation_seconds: float = 0.0
    parameter_count: int | None = None
    score: float | None = None
    curve: Mapping[str, Sequence[float]] = field(default_factory=dict)  # step, loss and validation
    best_step: int | None = None
    hit_cap: bool = False
    pruned: bool = False
    compiled: bool = False
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    more: Mapping[str, Any] = field(default_factory=dict)  # columns that only its kind of fit has


def failure(fit: Fit, error: BaseException) -> FitResult:
    """Its message has the place in the user's own code, and any notes that the error has."""
    expected = isinstance(error, FitError)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    if places := [*_own_line(fit, error), *getattr(error, "__notes__", [])]:
        message += f" ({', '.join(places)})"
    values = _describe(fit)
    if error.__cause__ or not expected:
        values["traceback"] = "".join(traceback.format_exception(error))
    return FitResult(fit.id, "failed", message, values)


def _own_line(fit: Fit, error: BaseException | None) -> list[str]:
    """The last line of the user's files that the error or its causes passed, if there is one."""
    module, frames = fit.recipe.model.__module__, list[traceback.FrameSummary]()
    while error:
        frames += traceback.extract_tb(error.__traceback__)
        error = error.__cause__
    try:
        files = first_party(module, import_root(module))
    except (OSError, SyntaxError):  # they are being edited
        return []
    own = {path for name, path in files.items() if not name.startswith("harness.")}
    lines = [f"{Path(f.filename).name}, line {f.lineno}" for f in frames if Path(f.filename) in own]
    return lines[-1:]


def _describe(fit: Fit) -> dict[str, Any]:
    """Lets a fit's file be understood after the manifest has moved on to other fits."""
    recipe = fit.recipe
    about = {
        "dataset": recipe.dataset,
        "fingerprint": recipe.fingerprint,
        "model": f"{recipe.model.__module__}:{recipe.model.__qualname__}",
        "code": recipe.code,
        "params": recipe.params.model_dump(mode="json"),
        "protocol": recipe.protocol.model_dump(mode="json", exclude={"k", "metrics"}),
        "seed": recipe.seed,
        "repeat": fit.repeat,
        "versions": library_versions(),
    }
    about |= {"lists": fit.lists.file_digest} if fit.lists else {}
    return {"recipe": json.dumps(about)} | ({"searched": fit.choice} if fit.choice else {})


def make_judge(fit: Fit, dataset: Dataset) -> Judge:
    return judge_for(dataset, fit.recipe.protocol, Streams(fit.recipe.seed, fit.repeat))


def judge_for(dataset: Dataset, protocol: Protocol, streams: Streams) -> Judge:
    kind = RankingJudge if protocol.task == "ranking" else RatingJudge
    return kind(make_split(dataset, protocol, streams), dataset.schema, protocol, streams)


_judges: WeakValueDictionary[object, Judge] = WeakValueDictionary()


def shared_judge(fit: Fit, dataset: Dataset) -> Judge:
    """Cohorts that run side by side draw each split and its negatives once."""
    key = dataset, fit.recipe.protocol.model_dump_json(), fit.recipe.seed, fit.repeat
    return _judges.get(key) or _judges.setdefault(key, make_judge(fit, dataset))


def finish(
    fit: Fit,
    judge: Judge,
    scorer: Scorer,
    device: torch.device,
    training: Training,
    heartbeat: Heartbeat = ignore_heartbeat,
) -> FitResult:
    """Test the trained model, unless it is a candidate. It fails after all if its scores do."""
    values, arrays = _record(training, judge)
    values["device"] = device.type
    if fallback.taken:
        values["fallback"] = " ".join(fallback.taken.values())
    values["hardware"] = torch.cuda.get_device_name() if device.type == "cuda" else processor_name()
    if fit.candidate:
        return FitResult(fit.id, "ok", None, values | _describe(fit), arrays)

    def progress(share: float) -> None:
        busy = training.rows, training.seconds + training.validation_seconds
        heartbeat(Progress(Position(0, False), {fit.id: busy}, tested=share))

    began = perf_counter()
    progress(0)
    try:
        arrays |= judge.test(scorer, progress)
        values |= judge.counts() | {"test_seconds": perf_counter() - began}
        if "models" in fit.recipe.keep:
            values[MODEL_CHECKSUM] = keep_model(fit, judge, scorer, heartbeat)
    except FitError as error:
        return failure(fit, error)
    if "lists" not in fit.recipe.keep:
        arrays.pop("lists.item", None)
    return FitResult(fit.id, "ok", None, values | _describe(fit), arrays)


def _record(training: Training, judge: Judge) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    sign, scores = judge.protocol.sign, training.curve.get("validation", ())
    values = {
        "parameter_count": training.parameter_count,
        "train_rows": training.rows,
        "train_seconds": training.seconds,
        "validation_seconds": training.validation_seconds,
        "compiled": training.compiled,
        "hit_epoch_cap": training.hit_cap,
        "still_improving": training.hit_cap and still_improving(scores),
        **training.more,
    }
    if training.score is not None:
        values[f"val_{judge.protocol.select}"] = training.score * sign
        values["best_epoch"] = training.best_step
    arrays = {
        f"curve.{name}": np.array(curve) * (sign if name == "validation" else 1)
        for name, curve in training.curve.items()
    }
    if training.diagnostics:
        arrays["diagnostics.name"] = np.array(list(training.diagnostics), dtype=str)
        arrays["diagnostics.value"] = np.array(list(training.diagnostics.values()))
    return values | ({"pruned": True} if training.pruned else {}), arrays
