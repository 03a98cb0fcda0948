"""A model that is honest but careless gets its true score or an error, and moves no other's."""

import json
import random
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import contract
from tests.builders import make_fit, results_of, synthetic

RANKING = ["latest", "random", "temporal", "given"]
SPLITS = [("ranking", split) for split in RANKING] + [("rating", split) for split in RANKING[1:]]
few = settings(max_examples=4)


class Counts(contract.PlainModel):
    """Popularity without ties, or items' mean ratings."""

    def fit(self, train):
        size = len(self.schema.items)
        self.rows, counts = len(train), np.bincount(train.item, minlength=size)
        self.merit = counts + np.random.default_rng(0).uniform(0.1, 0.9, size)
        if self.task == "rating":
            self.merit = (np.bincount(train.item, train.rating, size) + 3) / (counts + 1)

    def score(self, users, items):
        return self.merit[items] + np.zeros(users.shape)

    def parameter_count(self):
        return self.rows


def variant(task="ranking", base=Counts, **members):
    return type("Variant", (base,), {"task": task, "__module__": __name__, **members})


@cache
def data_for(split, **sizes):
    data = synthetic(**sizes)
    if split != "given":
        return data
    return replace(data, test=np.random.default_rng(0).random(len(data.interactions)) < 0.2)


def result_of(model, split="latest", repeat=0, sizes=None, protocol=None, **params):
    data = data_for(split, **sizes or {})
    protocol = {"split": split} | (protocol or {})
    return results_of(data, make_fit(data, model, repeat, protocol, **params))[0]


def metrics(result):
    assert result.status == "ok", result.values.get("traceback", result.error)
    return {k: v for k, v in result.values.items() if "@" in k or k in ("rmse", "mae")}


def by_chance(result, column):
    """Each held-out item's rank as a share of its list, which is uniform under a random order."""
    users, ranks = result.arrays["evidence.user"], result.arrays[f"evidence.{column}"]
    held = np.bincount(users)[users]
    length = 20 + held if column == "rank" else 300 - result.arrays["evidence.activity"]
    return (ranks - 0.5) / length


@few
@given(repeat=st.integers(0, 99))
@pytest.mark.parametrize("split", RANKING)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_scorer_that_ignores_the_items_is_at_chance(split, sign, repeat):
    def by_place(self, users, items):
        return sign * np.arange(items.shape[1]) + np.zeros(users.shape)

    sizes = {"users": 1000, "items": 300, "interactions": 8000, "skew": 0, "signal": 0}
    result = result_of(variant(score=by_place), split, repeat, sizes)
    for column in ("rank", "full_rank"):
        assert by_chance(result, column).mean() == pytest.approx(0.5, abs=0.04)


@few
@given(repeat=st.integers(0, 99))
@pytest.mark.parametrize("split", RANKING[1:])
def test_a_rating_scorer_that_ignores_the_items_does_not_beat_the_mean(split, repeat):
    def by_place(self, users, items):
        return self.merit.mean() + np.linspace(-0.5, 0.5, len(users))[:, None]

    sizes = {"users": 1000, "items": 300, "interactions": 8000}
    found = metrics(result_of(variant("rating", score=by_place), split, repeat, sizes))
    assert found["rmse"] > metrics(result_of("mean", split, repeat, sizes))["rmse"]


INCREASING = {
    "reciprocal ranks": lambda s: 1 / (1 + (-s).argsort(kind="stable").argsort()),
    "shares of the list": lambda s: s / s.sum(1, keepdims=True),
    "shares of the call": lambda s: s / s.sum(),
    "standardised": lambda s: s - s.mean(1, keepdims=True),
    "beyond float32": lambda s: 1e7 + s,
    "a tensor with a gradient": lambda s: torch.tensor(s, requires_grad=True).log(),
}


@few
@given(repeat=st.integers(0, 99))
@pytest.mark.parametrize("split", RANKING)
@pytest.mark.parametrize("name", INCREASING)
def test_a_strictly_increasing_map_of_a_lists_scores_changes_no_metric(name, split, repeat):
    mapped = variant(score=lambda *given: INCREASING[name](Counts.score(*given)))
    assert metrics(result_of(mapped, split, repeat)) == metrics(result_of(Counts, split, repeat))


@few
@given(repeat=st.integers(0, 99))
@pytest.mark.parametrize("split", RANKING[1:])
def test_how_ratings_are_held_changes_no_error(split, repeat):
    """Errors are in the data's units, so only the maps that keep the values keep them."""
    as_tensor = variant("rating", score=lambda *given: torch.tensor(Counts.score(*given)))
    plain = metrics(result_of(variant("rating"), split, repeat))
    assert metrics(result_of(as_tensor, split, repeat)) == plain


def test_breaking_ties_by_place_wins_nothing():
    def tied(self, users, items):
        return INCREASING["reciprocal ranks"](np.zeros((len(users), items.shape[1])))

    sizes = {"users": 1000, "items": 300, "interactions": 8000}
    found = metrics(result_of(variant(score=tied), sizes=sizes))
    assert found["hr@10"] == pytest.approx(10 / 21, abs=0.05)


def wreck(*arrays):
    for array in arrays:
        if array is not None and array.dtype != object:
            torch.from_numpy(array).zero_()
        elif array is not None:
            array[:] = "wrecked"


class Vandal(Counts):
    class Params(contract.Params):
        sizes: list[int] = [1, 2]

    def select(self, train, validate):
        self.fit(train)
        validate(self)

    def fit(self, train):
        super().fit(train)
        wreck(*vars(train).values())
        self.params.sizes.clear()
        for side in self.schema.users, self.schema.items:
            wreck(side.ids, *(field.values for field in side.attributes))
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        torch.manual_seed(1)
        np.random.seed(1)
        np.seterr(all="raise")

    def score(self, users, items):
        scores = super().score(users, items)
        wreck(users, items)
        return scores


def global_draws(self, users, items):
    shape = len(users), items.shape[1]
    return np.random.random(shape) + torch.rand(shape).numpy() + 3 * random.random()


@pytest.mark.parametrize(("task", "split"), SPLITS)
@settings(max_examples=2)
@given(repeat=st.integers(0, 99))
def test_no_model_changes_anothers_result_or_its_own(task, split, repeat):
    data = deepcopy(data_for(split))

    def run(model, **params):
        return results_of(data, make_fit(data, model, repeat, {"split": split}, **params))[0]

    def others():
        stacked = run("concat" if task == "ranking" else "dnnmf", dim=4, epochs=1)
        return metrics(stacked), metrics(run(variant(task, score=global_draws)))

    before, honest = others(), metrics(run(variant(task)))
    try:
        vandal = run(variant(task, Vandal))
        assert others() == before
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_grad_enabled(True)
        np.seterr(all="warn", under="ignore")
    assert metrics(vandal).items() >= honest.items()
    assert json.loads(vandal.values["recipe"])["params"] == {"sizes": [1, 2]}
    assert data.schema.items.ids.tolist() == data_for(split).schema.items.ids.tolist()


def test_centring_the_ratings_in_place_leaves_the_error_as_it_is():
    def centred(self, train):
        ratings, self.rows = train.rating, len(train)
        self.merit = np.full(len(self.schema.items), ratings.mean(dtype=float))
        ratings -= ratings.mean()

    found = metrics(result_of(variant("rating", fit=centred), "random"))
    assert found == pytest.approx(metrics(result_of("mean", "random")))


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda self, users, items: self.merit[items[0]], "the shape (21,), not (60, 21)"),
        (lambda self, users, items: users * 1.0, "the shape (60, 1), not (60, 21)"),
        (lambda self, users, items: self.merit[items[:1]], "the shape (1, 21), not (60, 21)"),
        (lambda self, users, items: 1.0, "the shape (), not"),
        (lambda self, users, items: None, "real numbers, not NoneType"),
        (lambda self, users, items: self.merit[items] * 1j, "real numbers"),
        (lambda self, users, items: np.ma.masked_less(self.merit[items], 9), "real numbers"),
    ],
)
def test_scores_of_a_wrong_shape_or_kind_fail_the_fit(score, message):
    result = result_of(variant(score=score))
    assert result.status == "failed"
    assert message in result.error


@pytest.mark.parametrize("count", [3.5, -1, None, "many", float("nan"), 2**70])
def test_a_parameter_count_that_is_no_count_fails_the_fit(count):
    result = result_of(variant(parameter_count=lambda self: count))
    assert result.status == "failed"
    assert "parameter_count() must be a whole number" in result.error


@pytest.mark.parametrize("count", [7.0, np.int64(7), torch.tensor(7)])
def test_any_whole_number_is_a_count(count):
    found = result_of(variant(parameter_count=lambda self: count)).values["parameter_count"]
    assert (found, type(found)) == (7, int)


class Signed(Counts):
    """Right only if it ends up with the sign 1."""

    class Params(contract.Params):
        sign: int | None = None

    def __init__(self, params, schema, context):
        super().__init__(params, schema, context)
        self.sign = params.sign or -1

    def score(self, users, items):
        return self.sign * super().score(users, items)


def on_self(self, train, validate):
    self.fit(train)
    scores = {}
    for self.sign in (1, -1):
        scores[self.sign] = validate(self)
    self.sign = max(scores, key=scores.get)


def in_params(self, train, validate):
    self.params = self.params.model_copy(update={"sign": 1})


def by_choose(self, train, validate):
    return self.choose("sign", [-1, 1], train, validate)


def by_choose_unreturned(self, train, validate):
    by_choose(self, train, validate)


def by_selection(self, train, validate):
    self.fit(train)
    return contract.Selection({"sign": 1}, validate(self), 1)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(
    "select", [on_self, in_params, by_choose, by_choose_unreturned, by_selection]
)
def test_what_select_chooses_reaches_the_last_fit(select, refit):
    keys = {"sizes": {"skew": 1.5}, "protocol": {"refit": refit}}
    found = metrics(result_of(variant(base=Signed, select=select), **keys))
    assert found.items() >= metrics(result_of(Counts, **keys)).items()


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda score: {"sign": 1}, "select returned dict"),
        (lambda score: contract.Selection({"sing": 1}, score, 1), "Did you mean 'sign'"),
        (lambda score: contract.Selection({}, 0.99, 1), "none that validate gave"),
        (lambda score: contract.Selection({}, score, 1.5), "passes must be a whole number"),
        (lambda score: contract.Selection({}, score, 1, {"loss": ["low"]}), "curve"),
    ],
)
def test_what_select_returns_is_checked(returned, message):
    def select(self, train, validate):
        self.fit(train)
        return returned(validate(self))

    result = result_of(variant(base=Signed, select=select))
    assert result.status == "failed"
    assert message in result.error


@pytest.mark.parametrize("task", ["ranking", "rating"])
def test_without_a_refit_no_model_trains_on_validation_rows(task):
    def rows(model, refit):
        return result_of(model, "random", protocol={"refit": refit}).values["parameter_count"]

    selecting = variant(task, Signed, select=by_choose)
    assert rows(variant(task), False) == rows(selecting, False) < rows(variant(task), True)


def test_a_failure_names_the_users_line_and_the_epoch():
    def fit(self, train):
        self.context.progress(3)
        np.zeros(2) @ np.zeros(3)

    line = fit.__code__.co_firstlineno + 2
    error = result_of(variant(fit=fit)).error
    assert error.endswith(f"(test_careless_models.py, line {line}, after epoch 3)")
