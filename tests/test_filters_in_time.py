"""Under a temporal split, no row from the cut on decides which earlier rows are kept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.datasets import DatasetEntry
from harness.data.loading import load_dataset
from harness.errors import InputError

FILTERS = {"min_interactions": {"user": 3, "item": 2}, "min_rating": 2}


def load(rows, cut=None, **keys):
    return load_dataset(DatasetEntry(name="x", interactions=rows, **keys), None, True, cut)


def triples(data):
    rows, schema = data.interactions, data.schema
    return set(
        zip(schema.users.ids[rows.user], schema.items.ids[rows.item], rows.time, strict=True)
    )


def draw(rng, times):
    sizes = {"user": 20, "item": 25, "rating": 6}
    columns = {name: rng.integers(size, size=len(times)) for name, size in sizes.items()}
    return pd.DataFrame(columns | {"time": times})


@given(st.integers(0, 999), st.sampled_from([None, 120]))
def test_other_later_rows_leave_the_cut_and_the_earlier_rows_as_they_are(seed, cut):
    rng = np.random.default_rng(seed)
    early = draw(rng, range(120))
    found = []
    for count in 30, 70 if cut else 30:
        data = load(pd.concat([early, draw(rng, range(120, 120 + count))]), cut, **FILTERS)
        assert data.cut == 120
        found.append({row for row in triples(data) if row[2] < 120})
    assert found[0] == found[1]


def test_a_later_row_stays_if_its_user_and_item_do():
    pairs = ["1a", "1b", "2a", "2b", "3a", "3b", "1c", "2a"]  # the last three are from the cut on
    rows = pd.DataFrame(map(list, pairs), columns=["user", "item"]).assign(time=range(8))
    core = {("1", "a", 0), ("1", "b", 1), ("2", "a", 2), ("2", "b", 3)}
    assert triples(load(rows, 5, min_interactions=2)) == core
    assert triples(load(rows, 5, min_interactions={"user": 2})) == core | {("1", "c", 6)}
    with pytest.raises(InputError, match="no rows left before the cut"):
        load(rows, 5, min_interactions={"user": 3})


def test_the_cut_is_cached_and_is_part_of_the_key(tmp_path):
    draw(np.random.default_rng(0), range(100)).to_csv(tmp_path / "rows.csv", index=False)
    assert [load(tmp_path / "rows.csv", cut).cut for cut in (None, 50, 50)] == [80, 50, 50]


def test_the_order_of_a_file_that_goes_user_by_user_cannot_be_cut():
    rows = pd.DataFrame({"user": [1, 1, 2, 2, 1], "item": range(5)})
    assert load(rows, order="file").cut == 4
    with pytest.raises(InputError, match="one user after another"):
        load(rows[:4], order="file")
