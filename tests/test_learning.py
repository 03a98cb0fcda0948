"""Every learned model finds the planted pattern, and none finds one in noise."""

import pytest

from tests.builders import make_fit, results_of, synthetic
from tests.test_adam import STACKED

SIZE = {"users": 500, "items": 240, "interactions": 5000, "skew": 0}
LEARNED = [*STACKED, "bpr", "ease", "ials"]
PARAMS = {"dim": 16, "epochs": 10, "lr": 0.005, "init_std": 0.17}


def hit_rate(data, name):
    fit = make_fit(
        data, name, protocol={"candidates": 99}, **(PARAMS if name in [*STACKED, "bpr"] else {})
    )
    return results_of(data, fit)[0].values["hr@10"]


@pytest.mark.parametrize("name", LEARNED)
def test_finds_the_planted_pattern(name):
    assert hit_rate(synthetic(**SIZE), name) > 0.4  # chance, and popularity, is 0.1


@pytest.mark.parametrize("name", LEARNED)
def test_does_not_beat_chance_on_noise(name):
    standard_error = (0.1 * 0.9 / SIZE["users"]) ** 0.5
    assert hit_rate(synthetic(**SIZE, signal=0), name) < 0.1 + 3 * standard_error


RATERS = ["aimf", "aimf_ss", "aimf_sm", "aimf_ms", "deephamf", "dnnmf", "svdpp", "svd", "bias"]


def error_against_the_means(name, signal):
    data = synthetic(users=150, items=100, interactions=6000, signal=signal)
    params = {"steps": 400} if name.startswith("aimf") else {}
    errors = [
        results_of(data, make_fit(data, model, **keys))[0].values["rmse"]
        for model, keys in [(name, params), ("mean", {})]
    ]
    return errors[0] / errors[1]


@pytest.mark.parametrize("name", [*RATERS, "nmf"])
def test_predicts_planted_ratings_better_than_their_mean(name):
    # Without self-attention a user is one number, which cannot hold the planted groups.
    assert error_against_the_means(name, signal=0.95) < (0.985 if name == "aimf_sm" else 0.93)


@pytest.mark.parametrize("name", [*RATERS, "nmf", "aimf_literal"])
def test_does_not_beat_the_mean_on_noise(name):
    assert error_against_the_means(name, signal=0) > 0.99
