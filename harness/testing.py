"""The checks that every model has to pass, for pytest.

Subclass `ModelContract` with a name that starts with `Test`, and provide two fixtures: `model`, the
class, and `params`, a dictionary of parameters with which it trains quickly.
"""

from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np
import torch

from harness.config.datasets import Generator
from harness.config.protocol import Protocol
from harness.contract import Model, Scorer
from harness.data.dataset import Dataset, prepare
from harness.data.schema import Interactions, Schema, Side
from harness.data.synthetic import generate
from harness.fitting.outcomes import make_judge
from harness.fitting.plain import PlainFit
from harness.fitting.stacked import make_job, make_trainer
from harness.fitting.trial import run_cohort
from harness.planning.fits import Fit, Recipe
from harness.planning.trials import Cohort
from harness.protocol.asking import catalogue_scores, methods_of, on_host, pair_scores
from harness.protocol.history import Histories
from harness.protocol.streams import Streams
from harness.store.result import FitResult

Params = dict[str, Any]
_CPU = torch.device("cpu")
_USERS, _ITEMS = np.arange(40, dtype=np.int32), np.arange(30, dtype=np.int32)


@cache
def _dataset() -> Dataset:
    """A given split, in which the first user and the first item have only test rows."""
    data = prepare(generate(Generator(users=40, items=30, interactions=400, signal=0.5)))
    warm = data.interactions.take((data.interactions.user > 0) & (data.interactions.item > 0))
    test = np.append(np.diff(warm.user) != 0, True) & (warm.user > 1)
    cold = {"user": [0, 1], "item": [5, 0], "rating": [3, 3], "time": [0, 0]}
    rows = Interactions(**{k: np.insert(v, 0, cold[k]) for k, v in vars(warm).items()})
    return replace(data, interactions=rows, test=np.insert(test, 0, [True, True]))


def _fit(model: type[Model], params: Params, data: Dataset) -> Fit:
    keys = {"candidates": 10} if model.task == "ranking" else {}
    protocol = Protocol.model_validate({"task": model.task, "split": "given", **keys})
    settings, size = model.Params(**params), len(data.interactions)
    recipe = Recipe("test", "test", model, settings, protocol, 0, "", size)
    return Fit(recipe.with_params(settings, data.schema), 0)


def _train(model: type[Model], params: Params, data: Dataset) -> Scorer:
    fit = _fit(model, params, data)
    judge = make_judge(fit, data)
    if not fit.recipe.stacks:
        return cast(Scorer, PlainFit(fit, judge, _CPU).train()[0])
    job = make_job(fit, judge)
    list(make_trainer(Cohort((fit,)), data, _CPU).train([job]))
    assert job.trained, job.error
    return job.trained


def _all_scores(scorer: Scorer, users: np.ndarray = _USERS) -> np.ndarray:
    data = _dataset()
    known = Histories(data.interactions.take(~np.asarray(data.test)), len(_ITEMS), Streams(0, 0))
    blocks = catalogue_scores(scorer, users, known.of, _ITEMS)
    return np.vstack([on_host(rows).astype(float) for _, b in blocks for _, rows in b.pieces()])


def _values(model: type[Model], params: Params, data: Dataset) -> dict[str, Any]:
    fit = _fit(model, params, data)
    *_, result = run_cohort(Cohort((fit,)), data, _CPU)
    assert isinstance(result, FitResult)
    assert result.status == "ok", result.values.get("traceback", result.error)
    protocol = fit.recipe.protocol
    return result.values | result.measure(map(protocol.find, protocol.columns))


class ModelContract:
    def learns(self, model: type[Model]) -> bool:
        """Override it for a model that is known to predict badly: it then only has to finish."""
        return True

    def test_scores_do_not_depend_on_how_they_are_asked_for(
        self, model: type[Model], params: Params
    ) -> None:
        scorer = _train(model, params, _dataset())
        whole = _all_scores(scorer)
        assert np.isfinite(whole).all()  # for the cold user and the cold item too
        rng = np.random.default_rng(0)
        for users in _USERS[:1], _USERS[3::4]:
            found = _all_scores(scorer, users)
            np.testing.assert_allclose(found, whole[users], rtol=1e-4, atol=1e-5)
        if "score" not in methods_of(scorer):
            return
        pairs = on_host(pair_scores(scorer, _USERS, _ITEMS[None]))
        gaps = whole - pairs  # a catalogue's scores may leave out a constant for each user
        assert np.ptp(gaps, axis=1).max() <= 1e-5 + 1e-4 * np.abs(pairs).max()
        for width in (1, 7):
            users, items = rng.choice(_USERS, 50), rng.choice(_ITEMS, (50, width))
            found = on_host(pair_scores(scorer, users, items))
            np.testing.assert_allclose(found, pairs[users[:, None], items], rtol=1e-4, atol=1e-5)

    def test_neither_test_rows_nor_global_generators_change_a_score(
        self, model: type[Model], params: Params
    ) -> None:
        data = _dataset()
        before = _all_scores(_train(model, params, data))
        torch.rand(1)
        np.random.random()
        rows, test = data.interactions, np.asarray(data.test)
        changed = replace(rows, rating=np.where(test, 10 - 3 * rows.ratings, rows.ratings))
        kept = ~test | (rows.user % 2 == 0)
        other = replace(data, interactions=changed.take(kept), test=test[kept])
        np.testing.assert_array_equal(_all_scores(_train(model, params, other)), before)

    def test_needs_no_attributes_and_no_times(self, model: type[Model], params: Params) -> None:
        data = _dataset()
        bare = Schema(Side(data.schema.users.ids), Side(data.schema.items.ids))
        rows = data.interactions if model.needs_order else replace(data.interactions, time=None)
        if model.task == "ranking":
            rows = replace(rows, rating=None)
        values = _values(model, params, replace(data, schema=bare, interactions=rows))
        assert values["parameter_count"] > 0
        assert values["train_rows"] >= values["known_rows"]
        assert values["cold_rows"] >= 2

    def test_takes_any_rating_scale(self, model: type[Model], params: Params) -> None:
        """Half stars, zeros, negative ratings and a single value. User 1 gives the lowest."""
        data = _dataset()
        rows = data.interactions
        steps, ranked = np.where(rows.user == 1, 0, rows.ratings - 1), set()
        for lowest, step in (0.5, 0.5), (0, 1), (-10, 5), (3, 0):
            ratings = (lowest + step * steps).astype(np.float32)
            scaled = replace(data, interactions=replace(rows, rating=ratings))
            values = _values(model, params, scaled)
            if model.task == "ranking":
                ranked.add(values["full_ndcg@10"])
                assert len(ranked) == 1  # every interaction is a positive
            elif self.learns(model):
                # A mix-up of units would be clipped to one end of the scale.
                ends = np.subtract.outer([lowest, ratings.max()], ratings[data.test])
                assert values["rmse"] <= 0.85 * np.sqrt((ends**2).mean(axis=1)).min()
