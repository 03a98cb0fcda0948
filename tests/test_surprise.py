"""The Surprise models score in bulk what Surprise's own `predict` gives row by row."""

from dataclasses import replace

import numpy as np
import pytest

from harness.contract import Context
from harness.planning.registry import find_model
from tests.builders import synthetic


@pytest.mark.parametrize("offset", [0, -3])
@pytest.mark.parametrize("name", ["svd", "svdpp", "nmf", "bias"])
def test_scores_equal_surprises_predictions(name, offset):
    data, kind = synthetic(), find_model(name)
    rows = data.interactions
    rows = rows.take((rows.user % 7 > 0) & (rows.item % 7 > 0))  # the others are cold
    model = kind(kind.Params(iterations=3), data.schema, Context())
    model.fit(rows := replace(rows, rating=rows.ratings + offset))
    users, items, shift = np.arange(60)[:, None], np.arange(50)[None], getattr(model, "shift", 0)
    theirs = model.trained(rows, shift)
    wanted = [[theirs.predict(u, i, clip=False).est for i in range(50)] for u in range(60)]
    found = model.score(users, items)
    np.testing.assert_allclose(found + shift, wanted, rtol=0, atol=1e-12)
    assert model.score(users[:1], items[:, :1]) == found[0, 0]  # with no warm pair
