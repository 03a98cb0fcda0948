"""Fits a model that fits itself: it selects on validation data, and is then fitted for the test."""

import json
from copy import deepcopy
from dataclasses import replace
from math import isfinite
from numbers import Real
from time import perf_counter
from typing import Any, cast

import numpy as np
import torch

from harness.contract import Context, Params, PlainModel, Scorer, Selection, TorchModel
from harness.contract.isolation import isolated
from harness.data.dataset import Dataset
from harness.data.schema import Interactions
from harness.engine.loop import Looped
from harness.engine.trainer import Position
from harness.errors import FitError, InputError
from harness.fitting.outcomes import (
    Heartbeat,
    Progress,
    Training,
    finish,
    ignore_heartbeat,
    make_judge,
)
from harness.planning.fits import Fit
from harness.planning.spaces import with_values
from harness.protocol.judge import Judge
from harness.protocol.stopping import is_hopeless
from harness.store.result import FitResult


class _Pruned(BaseException):
    """Ends a candidate from inside its model's `select`, past any `except Exception` there."""


def run_plain(fit: Fit, dataset: Dataset, device: torch.device, heartbeat: Heartbeat) -> FitResult:
    judge = make_judge(fit, dataset)
    with isolated(judge.streams.key("global generators")):
        model, training = PlainFit(fit, judge, device, heartbeat).train()
        return finish(fit, judge, cast(Scorer, model), device, training, heartbeat)


class PlainFit:
    """The model gets copies of everything, which it may change as it likes."""

    def __init__(
        self, fit: Fit, judge: Judge, device: torch.device, heartbeat: Heartbeat = ignore_heartbeat
    ) -> None:
        self.fit, self.judge, self.device, self.heartbeat = fit, judge, device, heartbeat
        self.kind = cast(type[PlainModel | TorchModel], fit.recipe.model)
        self.began, self.validating = perf_counter(), 0.0
        self.rows_before, self.pass_rows, self.position = 0, 0, Position(0, False)
        self.scores: list[float] = []
        self.params, self.chosen = fit.recipe.params, set[str]()

    def train(self) -> tuple[PlainModel, Training]:
        """A search's candidate has no test, so it ends with the selection."""
        try:
            return self._train()
        except Exception as error:
            if self.position.epoch:
                error.add_note(f"after epoch {self.position.epoch}")
            raise

    def build(self, params: Params) -> PlainModel:
        judge = self.judge
        context = Context(
            judge.streams.key("weights"),
            self.device,
            self._progress,
            judge.order,
            judge.unseen_items_exist,
        )
        given = params.model_copy(deep=True), deepcopy(judge.schema), context
        return Looped(self.kind, *given) if issubclass(self.kind, TorchModel) else self.kind(*given)

    def _train(self) -> tuple[PlainModel, Training]:
        split, refit = self.judge.split, self.judge.protocol.refit
        model, selection, pruned = self._select(self.params)
        training = Training(pruned=pruned)
        if selection:
            self.rows_before = selection.passes * len(split.train)
            training.score, training.curve = selection.score, selection.curve
            training.best_step, training.hit_cap = selection.best_step, selection.hit_cap
        if selection or self.chosen:
            chosen = self.params.model_dump(mode="json", include=self.chosen)
            training.more = {"chosen": json.dumps(chosen)}
        if not self.fit.candidate:
            if refit or not (selection and selection.fitted):
                rows = split.known if refit else split.train
                model.fit(self._begin(rows, refitting=selection is not None))
                self.rows_before += self.kind.passes(self.params) * len(rows)
            training.parameter_count = _count(model.parameter_count(), "parameter_count()")
        training.rows, training.validation_seconds = self.rows_before, self.validating
        training.seconds = self._clock() - self.began - self.validating
        return model, training

    def _select(self, params: Params) -> tuple[PlainModel, Selection | None, bool]:
        """The model for the last fit, what it has chosen, and whether it was pruned."""
        train = self._begin(self.judge.split.train, refitting=False)
        model = self.build(params)
        built = dict(vars(model))
        try:
            selection = self._checked(model.select(train, self._validate), model)
        except _Pruned:
            curve = {"validation": self.scores}
            return model, Selection({}, max(self.scores), self.position.epoch, curve), True
        stored = {
            k: v for k, v in vars(model).items() if k != "params" and built.get(k, built) is not v
        }
        chosen = self._changes(model, selection)
        params = with_values(params, chosen, "")

        def rebuilt() -> PlainModel:
            """Its constructor may build on the chosen parameters. What `select` stored stays."""
            vars(fresh := self.build(params)).update(stored)
            return fresh

        last_is_done = not self.judge.protocol.refit
        if selection is None and self.fit.recipe.contested:  # the choice is between settings
            trial = rebuilt()
            trial.fit(self._begin(self.judge.split.train, refitting=False))
            score = self._validate(cast(Scorer, trial), may_prune=False)
            selection = Selection(chosen, score, self.kind.passes(params), fitted=True)
            model = trial if last_is_done else model
        if chosen and not (selection and selection.fitted and last_is_done):
            model = rebuilt()
        self.params, self.chosen = params, set(chosen)
        return model, selection, False

    def _checked(self, given: Any, model: PlainModel) -> Selection | None:
        """A `select` that validates and returns nothing has kept its best choice on the model."""
        if given is None:
            passes = self.position.epoch or len(self.scores) * self.kind.passes(model.params)
            return Selection({}, max(self.scores), passes) if self.scores else None
        if not isinstance(given, Selection) or not isinstance(given.chosen, dict):
            raise FitError(
                f"select returned {type(given).__name__}. Keep the choice on self and return "
                "nothing, or return a harness.contract.Selection of parameters"
            )
        if not (isinstance(given.score, Real) and given.score in self.scores):
            raise FitError(f"the Selection's score, {given.score}, is none that validate gave")
        try:
            curve = {name: np.array([*map(float, part)]) for name, part in given.curve.items()}
            sound = set(curve) <= {"step", "loss", "validation"}
        except (TypeError, ValueError, AttributeError):
            sound = False
        if not sound or len(set(map(len, curve.values()))) > 1:
            raise FitError("a Selection's curve has lists of one length: step, loss and validation")
        step = None if given.best_step is None else _count(given.best_step, "best_step")
        passes = _count(given.passes, "the Selection's passes")
        plain = {name: part.tolist() for name, part in curve.items()}
        return Selection(
            given.chosen, float(given.score), passes, plain, step, bool(given.hit_cap), given.fitted
        )

    def _changes(self, model: PlainModel, selection: Selection | None) -> dict[str, Any]:
        """The parameters that `select` has returned, or has set in `self.params`."""
        before = self.fit.recipe.params
        now = vars(getattr(model, "params", before))
        chosen = {name: now[name] for name, value in before if now.get(name, value) != value}
        chosen |= selection.chosen if selection else {}
        try:
            with_values(before, chosen, "select chose what its Params refuse")
        except InputError as error:
            raise FitError(str(error).removesuffix(".")) from None
        return chosen

    def _begin(self, rows: Interactions, refitting: bool) -> Interactions:
        self.pass_rows, self.position = len(rows), Position(0, refitting)
        self._progress(0)
        return deepcopy(rows)

    def _progress(self, passes: int) -> None:
        self.position = replace(self.position, epoch=int(passes))
        done = self.rows_before + int(passes) * self.pass_rows, perf_counter() - self.began
        self.heartbeat(Progress(self.position, {self.fit.id: done}))

    def _validate(self, scorer: Scorer, may_prune: bool = True) -> float:
        start = self._clock()
        self.scores.append(self.judge.validate(scorer))
        self.validating += perf_counter() - start
        if may_prune and is_hopeless(self.scores, self.fit.floor):
            raise _Pruned
        return self.scores[-1]

    def _clock(self) -> float:
        """Steps that are still queued on a GPU belong to training."""
        if self.device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return perf_counter()


def _count(given: Any, source: str) -> int:
    value = given.item() if getattr(given, "shape", None) == () else given
    whole = isinstance(value, int | float) and isfinite(value) and value % 1 == 0
    if not (whole and 0 <= value < 2**63):
        raise FitError(f"{source} must be a whole number, not {given!r:.60}")
    return int(value)
