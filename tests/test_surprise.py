"""The rating baselines score in bulk what Surprise's own models predict row by row."""

from dataclasses import replace

import numpy as np
import pytest
import surprise

from harness.baselines.surprise_models import trainset
from harness.contract import Context
from harness.planning.registry import find_model
from tests.builders import synthetic


def fitted(name, offset=0, **params):
    data, kind = synthetic(), find_model(name)
    rows = data.interactions
    rows = rows.take((rows.user % 7 > 0) & (rows.item % 7 > 0))  # the others are cold
    model = kind(kind.Params(**params), data.schema, Context(seed=5))
    model.fit(rows := replace(rows, rating=rows.ratings + offset))
    return model, rows


def assert_same_predictions(model, theirs, shift=0):
    users, items = np.arange(60)[:, None], np.arange(50)[None]
    wanted = [[theirs.predict(u, i, clip=False).est for i in range(50)] for u in range(60)]
    found = model.score(users, items)
    np.testing.assert_allclose(found + shift, wanted, rtol=0, atol=1e-12)
    assert model.score(users[:1], items[:, :1]) == found[0, 0]  # with no warm pair


@pytest.mark.parametrize("offset", [0, -3])
@pytest.mark.parametrize("name", ["nmf", "bias"])
def test_scores_equal_surprises_predictions(name, offset):
    model, rows = fitted(name, offset, iterations=3)
    shift = getattr(model, "shift", 0)
    assert_same_predictions(model, model.trained(rows, shift), shift)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        (
            {"dim": 7, "iterations": 30, "learning_rate": 0.03, "penalty": 0.3},
            {"n_factors": 7, "n_epochs": 30, "lr_all": 0.03, "reg_all": 0.3},
        ),
        ({"penalty": 0}, {"reg_all": 0}),
    ],
)
@pytest.mark.parametrize(("name", "algorithm"), [("svd", surprise.SVD), ("svdpp", surprise.SVDpp)])
def test_our_descent_ends_where_surprises_does(name, algorithm, ours, theirs):
    model, rows = fitted(name, **ours)
    reference = algorithm(random_state=5, **theirs).fit(trainset(model.shuffled(rows)))
    assert_same_predictions(model, reference)
