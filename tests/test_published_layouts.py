"""Made-up files in layouts that people really publish. Each folder of `cases` has a sweep."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from harness.data.loading import load_dataset
from harness.errors import InputError
from harness.planning.resolving import load_sweep
from harness.protocol.splits import make_split, settle_protocol
from harness.protocol.streams import Streams

CASES = Path(__file__).parent / "cases"


def study(case, **keys):
    overrides = {f"datasets.0.{key}".replace("__", "."): value for key, value in keys.items()}
    _, (found,) = load_sweep(CASES / case / "sweep.yaml", overrides)
    protocol = found.protocol
    return load_dataset(found.entry, None, protocol.split == "temporal", protocol.cut), protocol


def load(case, **keys):
    return study(case, **keys)[0]


def pairs(data, rows=None):
    """By the numbers in the ids, which each case dresses in its own way."""
    rows = data.interactions if rows is None else rows
    users, items = (
        np.array([int("".join(filter(str.isdigit, name))) for name in side.ids])
        for side in (data.schema.users, data.schema.items)
    )
    return sorted(zip(users[rows.user].tolist(), items[rows.item].tolist(), strict=True))


@cache
def usual():
    lines = (CASES / "row-order-time" / "seq.txt").read_text().splitlines()
    return sorted(tuple(map(int, line.split())) for line in lines)


def held_out(case, **keys):
    data, protocol = study(case, **keys)
    protocol = settle_protocol(protocol, data, case)[0]
    return pairs(data, make_split(data, protocol, Streams(0, 0)).test)


def known(side):
    """How many entities have a value, in each field."""
    return {field.name: int((field.values[:, 0] > 0).sum()) for field in side.attributes}


@pytest.mark.parametrize(
    ("case", "keys"),
    [
        ("tsv-quote-swallow", {}),
        ("tsv-open-quote", {}),
        ("pandas-numbered-header", {}),
        ("mixed-whitespace", {}),
        ("parent-asin", {}),
        ("parent-asin", {"items__id": None}),
        ("parent-asin", {"items": None}),
        ("adjacency-list", {"layout": "lists"}),
        ("sequence-cell", {"layout": "lists"}),
    ],
)
def test_the_usual_table(case, keys):
    assert pairs(load(case, **keys)) == usual()
    assert len(usual()) == 30


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("float-ids-split", r"'1\.0' of train is written '1' in test"),
        ("adjacency-list", "set layout: lists"),
        ("sequence-cell", "set layout: lists"),
        ("numeric-word", "line 4.*'Unknown'.*key missing"),
        ("matrix-market", "is a Matrix Market file"),
        ("tar-gz", "is a tar archive"),
        ("netflix-blocks", "line 1.*heads a block"),
        ("jester-wide", "A matrix with a column for each item"),
    ],
)
def test_a_refusal_names_the_cause(case, message):
    with pytest.raises(InputError, match=message):
        load(case)


@pytest.mark.parametrize(
    ("case", "keys", "expected"),
    [
        ("python-literal-lines", {}, {"price": 12, "categories": 12}),
        ("currency-price", {}, {"price": 11}),
        ("numeric-word", {"items__missing": ["Unknown"]}, {"episodes": 11}),
        ("numeric-word", {"missing": "unknown"}, {"episodes": 11}),
    ],
)
def test_item_attributes(case, keys, expected):
    items = load(case, **keys).schema.items
    assert (len(items), known(items)) == (12, expected)


def test_backslashes_before_quotes():
    users = load("backslash-quotes").schema.users
    assert (len(users), known(users)) == (6, {"Age": 5})


def test_the_rows_of_an_id_are_pooled_under_multi():
    items = load("tags-long-table").schema.items
    rows = [
        line.split(",") for line in (CASES / "tags-long-table/tags.csv").read_text().split()[1:]
    ]
    tags = sorted({row[2] for row in rows})
    for name, codes in zip(items.ids, items.attributes[0].values, strict=True):
        assert {tags[c - 1] for c in codes if c > 0} == {row[2] for row in rows if row[1] == name}


def test_negatives_by_user_alone():
    data = load("elliot-negatives")
    assert data.negatives.shape == (6, 3)
    assert data.schema.items.ids[data.negatives[0]].tolist() == ["1", "2", "5"]


@pytest.mark.parametrize(
    ("case", "keys"),
    [
        ("row-order-time", {"order": "file"}),
        ("sequence-cell", {"order": "file", "layout": "lists"}),
        ("adjacency-list", {"layout": "lists"}),
    ],
)
def test_each_users_last_item_is_held_out(case, keys):
    assert held_out(case, **keys) == list(enumerate([6, 7, 4, 11, 12, 2], start=1))


def test_a_cut_is_in_the_unit_of_the_files_fractional_times():
    assert len(held_out("float-time-cut")) == 12
