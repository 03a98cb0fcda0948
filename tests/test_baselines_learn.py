"""The models that fit themselves find a planted pattern, however the data are written down."""

from functools import cache

import numpy as np
import pytest

from tests.builders import from_rows, make_fit, results_of, synthetic

USERS, ITEMS, LENGTH = 300, 150, 8
MODELS = {
    "ease": {"penalty": 10},
    "gfcf": {"dim": 16},
    "ials_scaled": {"dim": 16},
    "itemknn": {"neighbours": 6},
    "markov": {},
    "pure_svd": {"dim": 16},
    "rp3beta": {"neighbours": 6},
    "slim": {"neighbours": 6},
    "userknn": {"neighbours": 20},
}


@cache
def walks(renumbered, tied):
    """Each user steps along a ring of items. Where all times tie, only the ids tell the order."""
    rng = np.random.default_rng(0)
    item = rng.integers(1, 3, (USERS, LENGTH)).cumsum(1) + rng.integers(ITEMS, size=(USERS, 1))
    user, time = np.indices(item.shape)
    names = rng.permutation(ITEMS) if renumbered else np.arange(ITEMS)
    rows = np.column_stack(
        [user.flat, 1000 + names[item % ITEMS].ravel(), time.ravel() * (not tied)]
    )
    return from_rows(rng.permutation(rows) if renumbered else rows)


def measured(data, name, repeat=0):
    fit = make_fit(data, name, repeat, {"candidates": "all"}, **MODELS[name])
    return results_of(data, fit)[0].values["full_ndcg@10"]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_neither_numbering_nor_the_files_order_moves_a_metric_beyond_seed_noise(name, tied):
    found = np.array([[measured(walks(r, tied), name, n) for n in range(5)] for r in (False, True)])
    assert found.min() > 0.09  # chance is 0.03
    noise = np.sqrt(found.var(axis=1, ddof=1).sum() / 5)
    # Without ties in time every repeat has one split, and rounding is all the noise of some models.
    assert abs(np.diff(found.mean(axis=1)).item()) <= 4 * noise + 0.002


@pytest.mark.parametrize("name", MODELS)
def test_does_not_beat_chance_on_noise(name):
    data = synthetic(users=500, items=240, interactions=5000, skew=0, signal=0)
    assert measured(data, name) < 0.04  # chance is 0.02, with a standard error of 0.005
