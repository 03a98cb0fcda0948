"""Every learned model finds the planted pattern, and none finds one in noise."""

import pytest

from tests.builders import make_fit, results_of, synthetic
from tests.test_adam import STACKED

SIZE = {"users": 500, "items": 240, "interactions": 5000, "skew": 0}
PARAMS = {"dim": 16, "epochs": 10, "lr": 0.005, "init_std": 0.17}


def hit_rate(data, name):
    fit = make_fit(data, name, protocol={"candidates": 99}, **PARAMS)
    return results_of(data, fit)[0].values["hr@10"]


@pytest.mark.parametrize("name", STACKED)
def test_finds_the_planted_pattern(name):
    assert hit_rate(synthetic(**SIZE), name) > 0.4  # chance, and popularity, is 0.1


@pytest.mark.parametrize("name", STACKED)
def test_does_not_beat_chance_on_noise(name):
    standard_error = (0.1 * 0.9 / SIZE["users"]) ** 0.5
    assert hit_rate(synthetic(**SIZE, signal=0), name) < 0.1 + 3 * standard_error
