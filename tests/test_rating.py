"""The rating protocol, and selection for plain models."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness import run
from harness.baselines.ease import PENALTIES
from harness.contract import Context
from harness.errors import FitError, InputError
from harness.fitting.outcomes import make_judge
from harness.fitting.plain import PlainFit
from tests.builders import (
    CPU,
    from_rows,
    make_fit,
    protocol_for,
    results_of,
    run_without_ray,
    synthetic,
    write_sweep,
)
from tests.test_protocol import measure, pairs, scorer


def judge_for(data, repeat=0):
    return make_judge(make_fit(data, "mean", repeat), data)


@given(st.integers(60, 1500), st.integers(0, 50))
def test_a_fifth_is_tested_and_a_tenth_of_the_rest_validates(size, repeat):
    data = from_rows([(n % 60, n // 60, 1) for n in range(size)], ["user", "item", "rating"])
    split = judge_for(data, repeat).split
    assert (len(split.test), len(split.validation)) == (
        round(size / 5),
        round(len(split.known) / 10),
    )
    assert sorted(pairs(split.train) + pairs(split.validation)) == pairs(split.known)
    assert sorted(pairs(split.known) + pairs(split.test)) == pairs(data.interactions)
    assert pairs(judge_for(data, repeat + 1).split.test) != pairs(split.test)


def test_errors_are_pooled_over_rows_after_clipping_to_the_training_range():
    judge = judge_for(synthetic())
    scores = np.random.default_rng(0).uniform(-2, 8, (60, 50))
    metrics, evidence = measure(judge, scorer(scores))
    test = judge.split.test
    errors = scores[test.user, test.item].clip(1, 5) - test.rating
    assert metrics == pytest.approx(
        {"rmse": np.mean(errors**2) ** 0.5, "mae": np.abs(errors).mean()}
    )
    own = errors[test.user == evidence["user"][3]]
    assert (evidence["count"][3], evidence["squared_error"][3]) == pytest.approx(
        (len(own), own @ own)
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_rating_that_is_no_number_fails_the_fit(value):
    with pytest.raises(FitError, match="learning rate"):
        judge_for(synthetic()).test(SimpleNamespace(score=lambda users, _: users + value))


def test_a_diverged_model_fails_and_is_not_clipped_into_a_result():
    (result,) = results_of(synthetic(), make_fit(synthetic(), "svd", learning_rate=10))
    assert (result.status, "NaN" in result.error) == ("failed", True)


def test_cold_rows_are_scored_and_counted():
    data = from_rows([(n, n % 3, n % 5) for n in range(50)], ["user", "item", "rating"])
    values = results_of(data, make_fit(data, "bias"))[0].values
    assert (values["cold_rows"], values["test_rows"], values["known_rows"]) == (10, 10, 40)


def test_data_without_ratings_are_refused():
    with pytest.raises(InputError, match="no ratings"):
        protocol_for(from_rows([(1, 1, 1)]), task="rating")


def test_a_stacked_model_learns_the_same_on_any_scale():
    data = synthetic()
    wide = replace(
        data, interactions=replace(data.interactions, rating=5 * data.interactions.rating - 15)
    )
    stars, points = (results_of(d, make_fit(d, "dnnmf", epochs=3))[0].values for d in (data, wide))
    assert points["rmse"] == pytest.approx(5 * stars["rmse"], rel=1e-3)
    assert points["val_rmse"] == pytest.approx(5 * stars["val_rmse"], rel=1e-3)


@pytest.mark.parametrize("refit", [True, False])
def test_ease_takes_the_penalty_that_is_best_on_validation_data(refit):
    data = synthetic()
    fit = make_fit(data, "ease", protocol={"refit": refit})
    judge = make_judge(fit, data)
    scores = []
    for penalty in PENALTIES:
        model = fit.recipe.model(fit.recipe.model.Params(penalty=penalty), data.schema, Context())
        model.fit(judge.split.train)
        scores.append(judge.validate(model))
    model, training = PlainFit(fit, judge, CPU).train()
    assert training.score == max(scores) > min(scores)
    chosen = json.loads(training.more["chosen"])["penalty"]
    assert chosen == model.params.penalty == PENALTIES[np.argmax(scores)]
    last = judge.split.known if refit else judge.split.train
    assert training.rows == len(PENALTIES) * len(judge.split.train) + len(last)


def test_a_plain_model_on_a_grid_gets_a_validation_score(tmp_path):
    keys = {"protocol": {"task": "rating"}, "models": ["svd", "bias"], "grid": {"dim": [2, 4]}}
    results = run_without_ray(write_sweep(tmp_path, repeats=1, **keys), tmp_path / "run").preview()
    assert results["val_rmse"].between(0.3, 2).tolist() == [True, True, False]


@pytest.mark.parametrize(("task", "model"), [("rating", "aimf"), ("ranking", "ease")])
def test_a_model_that_would_not_fit_is_skipped_in_advance(task, model, tmp_path, capsys):
    size = {"users": 60_000, "items": 60_000, "interactions": 240_000, "skew": 0}
    words = tmp_path / "words.vec"
    words.write_text("1 2\nbababa 1 0\n")
    data = {"name": "synthetic", "generator": size, "word_vectors": str(words)}
    sweep = write_sweep(tmp_path, protocol={"task": task}, datasets=[data], models=[model])
    assert run.main([str(sweep), "--out", str(tmp_path / "run"), "--no-report"]) == 0
    assert "GB, and resources.memory_gb allows 8" in capsys.readouterr().out
    assert harness.load_results(tmp_path / "run")["status"].tolist() == ["skipped"] * 2
    assert not (tmp_path / "run" / "ray.log").exists()
