"""Builds a fit's trained model again from its kept file."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from harness.contract import MiniBatchParams, Model, Scorer, StackedModel
from harness.engine.jobs import weights_seed
from harness.engine.layout import Layout, Weights
from harness.engine.trained import Trained
from harness.errors import InputError
from harness.fitting.keeping import is_own, surroundings
from harness.fitting.plain import PlainFit
from harness.fitting.states import read_state
from harness.planning.fits import Fit, Recipe
from harness.protocol.judge import Judge
from harness.protocol.recommending import sample_scores
from harness.store.result import FitResult

_CPU = torch.device("cpu")
_TOLERANCE = 0.01  # of the largest score. It allows for a GPU's arithmetic


def restore(model: type[Model], label: str, result: FitResult, judge: Judge, path: Path) -> Scorer:
    try:
        scorer, expected = _build(model, result, judge, path)
        scores = sample_scores(judge, scorer)
    except Exception as error:
        raise InputError(
            f"Cannot load {label} from {path}. {type(error).__name__}: {error}"
        ) from error
    if expected is not None:  # a model that scores at random has none
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(scores, expected, rtol=0, atol=_TOLERANCE * largest):
            raise InputError(
                f"Loaded from {path}, {label} does not give the scores that it gave when it was "
                "tested. Keep all that it learns on self (in a PyTorch model, as parameters or "
                "buffers), and run the sweep again."
            )
    return scorer


def _build(
    model: type[Model], result: FitResult, judge: Judge, path: Path
) -> tuple[Scorer, np.ndarray | None]:
    values: dict[str, Any] = json.loads(result.values["recipe"])["params"]
    params = model.Params.model_validate(values | json.loads(result.values.get("chosen") or "{}"))
    if issubclass(model, StackedModel):
        kept = read_state(path, {}, any_object=False)
        seed = weights_seed(judge.streams)
        layout = Layout(model, cast(MiniBatchParams, params), judge.schema, _CPU, seed=seed)
        state = kept["state"]
        return Trained(layout, Weights(**state["weights"]), state["scale"]), kept["scores"]
    split, streams, own = judge.split, judge.streams, is_own(model)
    recipe = Recipe("", "", model, params, judge.protocol, streams.seed, "", len(split.known))
    plain = PlainFit(Fit(recipe, streams.repeat), judge, _CPU).build(params)
    kept = read_state(path, surroundings(plain, own), any_object=own)
    plain.restore_state(
        deepcopy(split.known if judge.protocol.refit else split.train), kept["state"]
    )
    return cast(Scorer, plain), kept["scores"]
