"""Saves a tested model of any kind, with a few scores that it must give again once loaded."""

import io
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from harness.contract import Model, PlainModel, Scorer
from harness.engine.trained import Trained
from harness.errors import FitError
from harness.fitting.states import write_state
from harness.planning.fits import Fit
from harness.protocol.judge import Judge
from harness.protocol.recommending import sample_scores
from harness.store.models import PIECE_BYTES, ModelPiece, ModelSender


def is_own(model: type[Model]) -> bool:
    return not model.__module__.startswith("harness.")


def surroundings(model: PlainModel, own: bool) -> dict[str, object]:
    """What a new instance has already. An own model may have changed its copies of the inputs."""
    found = {"model": model, "context": getattr(model, "context", None)}
    found |= {name: getattr(found["context"], name, None) for name in ("progress", "order")}
    found |= {} if own else {"params": model.params, "schema": model.schema}
    return {name: value for name, value in found.items() if value is not None}


def keep_model(fit: Fit, judge: Judge, scorer: Scorer, send: Callable[[ModelPiece], None]) -> str:
    """Sends the file's pieces, and gives its checksum."""
    own, sender = is_own(fit.recipe.model), ModelSender(fit.id, send)
    scores, again = sample_scores(judge, scorer), sample_scores(judge, scorer)
    kept: dict[str, Any] = {"scores": scores if np.array_equal(scores, again) else None}
    given: dict[str, object] = {}
    try:
        if isinstance(scorer, Trained):
            kept["state"] = {"weights": vars(scorer.weights), "scale": scorer.scale}
        else:
            model = cast(PlainModel, scorer)
            kept["state"], given = model.fitted_state(), surroundings(model, own)
        with io.BufferedWriter(sender, PIECE_BYTES) as file:
            write_state(file, kept, given, own)
    except Exception as error:
        if sender.sent:  # the model could be written, and the disk or the connection has failed
            raise
        raise FitError(
            f"keep: [models] cannot save it ({type(error).__name__}: {error}). Define "
            "fitted_state and restore_state, to leave out what cannot be pickled"
        ) from error
    return sender.hash.hexdigest()
