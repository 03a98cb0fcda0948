"""The Gibbs sampler against the textbook's on a dense matrix, and the features that it is given."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from harness.baselines.bayesian_fm import BayesianFM
from harness.baselines.fm_features import day_numbers, day_spans, feature_blocks
from harness.contract import Context
from tests.builders import make_fit, results_of, synthetic

DAY, START = 86_400, 1_600_041_600  # a midnight


def predict(x, intercept, weights):
    pairs = ((x @ weights[1:].T) ** 2 - x**2 @ weights[1:].T ** 2).sum(1) / 2
    return intercept + x @ weights[0] + pairs


def plain_chain(x, sizes, targets, dim, rng):
    """The textbook sampler. It predicts anew for each weight, and draws in the same order."""
    weights, intercept = rng.normal(0, 0.1, (1 + dim, x.shape[1])), 0.0
    means, group = np.zeros((1 + dim, len(sizes))), np.arange(len(sizes)).repeat(sizes)
    while True:
        errors = targets - predict(x, intercept, weights)
        noise = rng.gamma((1 + len(x)) / 2, 2 / (1 + errors @ errors))
        variance = 1 / (1 + noise * len(x))
        intercept = rng.normal(variance * noise * (errors + intercept).sum(), variance**0.5)
        for own, mean in zip(weights, means, strict=True):
            squares = np.bincount(group, (own - mean[group]) ** 2) + mean**2
            precision = rng.gamma((2 + sizes) / 2, 2 / (1 + squares))
            mean[:] = rng.normal(
                np.bincount(group, own) / (1 + sizes), (precision * (1 + sizes)) ** -0.5
            )
            for n, draw in enumerate(rng.normal(size=len(own))):
                own[n] = 1
                slope = predict(x, intercept, weights)
                own[n] = 0
                slope -= (without := predict(x, intercept, weights))
                variance = 1 / (noise * slope @ slope + precision[group[n]])
                pull = noise * slope @ (targets - without) + (mean * precision)[group[n]]
                own[n] = variance * pull + draw * variance**0.5
        yield predict(x, intercept, weights)


@pytest.fixture
def data():
    data = synthetic(users=12, items=15, interactions=90)
    times = START + np.arange(len(data.interactions)) % 4 * 2 * DAY
    return replace(data, interactions=replace(data.interactions, time=times))


def test_predicts_the_mean_over_the_plain_chain_after_five_samples(data):
    rows, schema = data.interactions, data.schema
    blocks = feature_blocks(rows, schema, day_spans(rows.time), attributes=True)
    groups = [group.toarray()[block.entities] for block in blocks for group in block.groups]
    assert len(groups) == 5 + len(schema.users.attributes) + len(schema.items.attributes) > 5
    mean, unit = rows.ratings.mean(dtype=float), rows.ratings.std(dtype=float)
    sizes, targets = np.array([group.shape[1] for group in groups]), (rows.ratings - mean) / unit
    chain = plain_chain(np.hstack(groups), sizes, targets, 2, np.random.default_rng(3))
    wanted = mean + unit * np.mean(list(islice(chain, 5, 8)), axis=0)

    model = BayesianFM(BayesianFM.Params(dim=2, iterations=8), schema, Context(seed=3))
    model.fit(rows)
    found = model.score_at(rows.user[:, None], rows.item[:, None], rows.time[:, None])
    np.testing.assert_allclose(found[:, 0], wanted, atol=1e-3)


def test_a_side_has_its_id_and_its_rated_set(data):
    rows, rated = data.interactions, np.zeros((12, 15))
    rated[rows.user, rows.item] = 1
    blocks = feature_blocks(rows, data.schema, day_spans(None), attributes=False)
    for block, x in zip(blocks, [rated, rated.T], strict=True):
        wanted = np.hstack([np.eye(len(x)), x / np.sqrt(x.sum(1, keepdims=True))])
        np.testing.assert_allclose(np.hstack([group.toarray() for group in block.groups]), wanted)


@pytest.mark.parametrize("ticks", [1, 1000, 10**6, 10**9])
def test_days_are_found_in_any_unit(ticks):
    spans = day_spans((START + np.array([5, 7, 2 * DAY])) * ticks)
    asked = START * ticks + np.array([-1, 0, DAY * ticks - 1, *DAY * ticks * np.arange(1, 4)])
    assert day_numbers(asked, spans).tolist() == [0, 1, 1, 0, 2, 0]


def test_positions_in_a_file_are_no_days():
    assert not len(day_spans(np.arange(1_000_000)))


def test_the_judge_gives_it_the_day():
    data = synthetic()
    day = np.random.default_rng(0).integers(2, size=len(data.interactions))
    rows = replace(data.interactions, rating=(1 + 4 * day).astype("f"), time=START + day * DAY)
    data = replace(data, interactions=rows)
    assert results_of(data, make_fit(data, "bayesian_fm", iterations=30))[0].values["rmse"] < 0.5
