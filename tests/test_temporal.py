"""One cut in time, and several test items a user."""

from math import log2

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.config.datasets import DatasetEntry, Generator
from harness.config.protocol import Protocol
from harness.data.loading import load_dataset
from harness.data.synthetic import generate
from harness.errors import InputError
from harness.protocol import asking
from harness.protocol.splits import settle_protocol
from harness.reports.comparison import Comparison
from harness.reports.results import collect_results
from tests.builders import (
    TINY,
    flat_weights,
    from_rows,
    make_fit,
    protocol_for,
    run_without_ray,
    synthetic,
    train,
    write_sweep,
)
from tests.test_protocol import judge_for, measure, negatives, pairs, scorer

LOG = [(user, (3 * user + n) % 14, n) for user in range(5) for n in range(10)]


def test_the_latest_rows_are_tested_and_the_latest_of_the_rest_validate():
    data = from_rows([*LOG, (8, 0, 7), (9, 0, 9)])  # users 8 and 9 are new after a cut
    split, again = (judge_for(data, r, split="temporal", candidates=3).split for r in (0, 1))
    assert [set(rows.time) for rows in (split.train, split.validation, split.test)] == [
        set(range(7)),
        {7},
        {8, 9},
    ]
    assert [len(split.validation), len(split.known), len(split.test)] == [5, 41, 10]
    assert pairs(split.train) == pairs(again.train)
    protocol = Protocol(task="ranking", split="temporal", candidates=3)
    assert settle_protocol(protocol, data, "x")[1] == [
        "the 11 rows from time 8 on are held out",
        "1 of their 6 users have no row before the cut, and are not tested",
    ]


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_cut_may_be_a_date(unit):
    data = from_rows([(user, item, (1704067200 + 86400 * n) * unit) for user, item, n in LOG])
    settled = protocol_for(data, split="temporal", cut="2024-01-07", candidates=3)
    assert settled.cut == (1704067200 + 86400 * 6) * unit


@pytest.mark.parametrize(
    ("log", "keys", "message"),
    [
        (LOG, {"cut": 10}, "leaves no rows on one side"),
        (LOG, {"cut": 1}, "no validation row"),
        (LOG, {"candidates": 5}, "lower protocol.candidates"),
        ([(user, item, 0) for user, item, _ in LOG], {}, "no test row"),
    ],
)
def test_a_cut_that_leaves_nothing_is_refused(log, keys, message):
    with pytest.raises(InputError, match=message):
        protocol_for(from_rows(log), split="temporal", **{"candidates": 3} | keys)


@given(st.integers(0, 999), st.integers(1, 5))
def test_metrics_match_sorting_one_users_list_at_a_time(seed, k):
    rng = np.random.default_rng(seed)
    data = from_rows([row for row in LOG if row[2] < 7 or row[0] == 1 or rng.random() < 0.5])
    scores = rng.integers(4, size=(5, 14))  # ties
    judge = judge_for(data, split="temporal", cut=7, candidates=3, k=[k])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asking, "_PAIRS_AT_ONCE", 9 + seed % 30)
        metrics, _ = measure(judge, scorer(scores))
    known, test = judge.split.known, judge.split.test
    expected = {name: [] for name in metrics}
    for user, sampled in zip(np.unique(test.user), negatives(judge.test_lists), strict=True):
        held = set(test.item[test.user == user])
        unseen = set(range(14)) - set(known.item[known.user == user])
        assert len(set(sampled) & unseen - held) == 3
        for prefix, items in ("", held | set(sampled)), ("full_", unseen):
            top = sorted((-scores[user, item], item in held) for item in items)[:k]
            gains = [1 / log2(place + 2) for place, (_, hit) in enumerate(top) if hit]
            best = [1 / log2(place + 2) for place in range(min(k, len(held)))]
            expected[f"{prefix}hr@{k}"].append(len(gains) > 0)
            expected[f"{prefix}ndcg@{k}"].append(sum(gains) / sum(best))
    assert metrics == pytest.approx({name: np.mean(found) for name, found in expected.items()})


@pytest.mark.parametrize("count", [3, "all"])
def test_validation_never_meets_an_item_that_first_appears_after_the_cut(count):
    data = from_rows([*LOG, *((user, 90 + user, 9) for user in range(5))])
    late = np.isin(data.schema.items.ids.astype(int), range(90, 95))
    judge = judge_for(data, split="temporal", cut=8, candidates=count)
    scores = np.random.default_rng(0).random((5, 19))
    assert len({judge.validate(scorer(scores + 9 * sign * late)) for sign in (1, -1)}) == 1


def test_rows_after_the_cut_change_no_weight():
    rows, cut = generate(Generator(**TINY)).interactions, 1_680_000_000
    late = rows["time"] >= cut
    # Other items, of which some repeat a pair from before the cut.
    other = rows.assign(item=rows["item"].mask(late, np.roll(rows["item"], 5)))
    found = []
    for frame in rows, other:
        data = load_dataset(DatasetEntry(name="x", interactions=frame), temporal=True, cut=cut)
        protocol = {"split": "temporal", "cut": cut}
        fits = [make_fit(data, "gmf", r, protocol, dim=4, epochs=2) for r in (0, 1)]
        found.append((data.fingerprint, train(data, *fits)[1]))
    (one, first), (two, second) = found
    assert one != two
    assert first.stopper.scores == second.stopper.scores
    assert torch.equal(flat_weights(first), flat_weights(second))


@pytest.mark.parametrize(
    ("protocol", "model"),
    [({"task": "ranking", "candidates": 20}, "popularity"), ({"task": "rating"}, "mean")],
)
def test_the_report_derives_the_same_numbers(protocol, model, tmp_path):
    sweep = write_sweep(tmp_path, protocol=protocol | {"split": "temporal"}, models=[model])
    run = run_without_ray(sweep, tmp_path / "run")
    results, record = harness.load_results(tmp_path / "run"), run.manifest.datasets[0]
    comparison = Comparison(collect_results(run.folder, run.manifest, record))
    assert len(comparison.users) < results["test_rows"][0] <= len(synthetic().interactions) / 5
    for metric in record.protocol.columns:
        derived = comparison.score(comparison.contenders[0], record.protocol.find(metric)).values
        assert derived == pytest.approx(results[metric].to_numpy())
