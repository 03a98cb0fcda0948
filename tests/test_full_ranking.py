"""The whole catalogue: its kernels, the ways in which a model may score it, and its protocol."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import harness
from harness.baselines.popularity import Popularity
from harness.config.protocol import Protocol
from harness.contract import Factors
from harness.errors import FitError, InputError
from harness.kernels import ranking, ranking_gpu
from harness.protocol import asking
from harness.protocol.splits import settle_protocol
from tests.builders import (
    from_rows,
    make_fit,
    needs_gpu,
    results_of,
    run_without_ray,
    synthetic,
    write_sweep,
)
from tests.test_protocol import judge_for, pairs, scorer

ROWS = {
    "distinct": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.choice([-np.inf, -1, -0.0, 0, 2, np.inf], n),
    "sparse": lambda rng, n: rng.random(n) * (rng.random(n) < 0.02),
    "in few stripes": lambda rng, n: rng.random(n) + (np.arange(n) % 256 < 90),
}


@pytest.mark.parametrize("device", [None, "cpu", pytest.param("cuda", marks=needs_gpu)])
@given(st.integers(0, 999), st.sampled_from([12, 130, 256, 4000]), st.sampled_from(list(ROWS)))
def test_ranks_and_lists_equal_a_sort(device, seed, count, kind):
    rng = np.random.default_rng(seed)
    scores = np.array([ROWS[kind](rng, count) for _ in range(3)], np.float32)
    order, items = rng.permutation(count).astype(np.int32), rng.permutation(count).astype(np.int32)
    places, absent = order.argsort().astype(np.int32), items[-2:].astype(np.intp)
    seen_starts, held_starts = np.array([0, 0, 1, 4]), np.array([0, 1, 4, 6])
    seen, held = items[:4], items[4:10]
    ranks, lists = np.zeros(6, np.int32), np.zeros((3, 100), np.int32)
    kernels = ranking_gpu if device else ranking
    given = torch.tensor(scores, device=device) if device else scores.copy()
    arguments = seen_starts, seen, absent, held_starts, held, order, places, ranks, lists
    assert kernels.rank_catalogue(given, *arguments)
    assert (asking.on_host(given) == scores).all()
    for user, row in enumerate(scores):
        own, rows = seen[slice(*seen_starts[user : user + 2])], slice(*held_starts[user : user + 2])
        left, wanted = np.setdiff1d(items, [*own, *absent]), held[rows].tolist()
        top = left[np.lexsort([places[left], -row[left]])][:100].tolist()
        assert lists[user].tolist() == top + [-1] * (100 - len(top))
        late = [wanted.index(item) if item in wanted else -1 for item in left]
        against = left[np.lexsort([late, -row[left]])].tolist()
        assert ranks[rows].tolist() == [1 + against.index(item) for item in wanted]
    given[2, int(seen[3])] = np.nan
    assert not kernels.rank_catalogue(given, *arguments)


@given(st.integers(0, 999), st.sampled_from(["latest", "temporal"]))
def test_pairs_rows_and_factors_give_the_same_evidence(seed, split):
    rng, judge = np.random.default_rng(seed), judge_for(synthetic(), seed, split=split)
    users, items = (rng.integers(-3, 4, (n, 3)).astype(np.float32) for n in (60, 50))
    scores = users @ items.T
    ways = [
        lambda history: scores[history.users],
        lambda history: csr_array(scores[history.users]),
        lambda history: Factors(torch.tensor(users[history.users]), items.astype(float)),
    ]
    expected = judge.test(scorer(scores))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_PAIRS_AT_ONCE", "_PRODUCTS_AT_ONCE", "_VECTORS_AT_ONCE", "_FEWEST_ROWS"):
            patch.setattr(asking, name, int(rng.integers(1, 400 if "PAIRS" in name else 20)))
        for model in [scorer(scores), *(SimpleNamespace(score_catalogue=way) for way in ways)]:
            np.testing.assert_equal(judge.test(model), expected)
            assert judge.validate(model) == judge.validate(scorer(scores))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros(50), r"shape \(50,\), not \(60, 50\)"),
        ((np.zeros((60, 2)), np.zeros((50, 2))), "give Factors"),
        (Factors(np.zeros((61, 2)), np.zeros((50, 2))), "a vector for each user"),
        (Factors(np.zeros((60, 2)), np.zeros((49, 2))), "a vector for each item"),
        (Factors(np.zeros((60, 2)), np.full((50, 2), np.nan)), "NaN"),
    ],
)
def test_a_catalogues_scores_are_checked(given, message):
    with pytest.raises(FitError, match=message):
        judge_for(synthetic()).test(SimpleNamespace(score_catalogue=lambda history: given))


class Reversed(Popularity):
    def score(self, users, items):
        return -items


def test_a_subclass_that_rewrites_score_is_not_ranked_by_its_parents_factors():
    data = synthetic()
    (result,) = results_of(data, make_fit(data, Reversed))
    expected = judge_for(data).test(scorer(-np.tile(np.arange(50), (60, 1))))
    assert (result.arrays["evidence.full_rank"] == expected["evidence.full_rank"]).all()


def histories(ask):
    """Each user's items, as a model that then spoils its arrays is given them."""
    found = {}

    def score_catalogue(history):
        parts = np.split(history.items.copy(), history.starts[1:-1])
        found.update(zip(history.users.tolist(), map(list, parts), strict=True))
        rows = history.matrix().toarray()
        history.items[:], history.users[:] = 0, 0
        return rows

    ask(SimpleNamespace(score_catalogue=score_catalogue))
    return found


@given(st.integers(0, 999), st.booleans())
def test_a_history_is_in_time_order_and_at_the_test_ends_with_the_validation_item(repeat, refit):
    times = {(u, (7 * u + 3 * n) % 31): n // 4 for u in range(9) for n in range(12)}
    data = from_rows([(f"{u:02}", f"{i:02}", time) for (u, i), time in times.items()])
    judge = judge_for(data, repeat, candidates="all", refit=refit)
    histories(judge.test)
    before, after = histories(judge.validate), histories(judge.test)
    number = data.schema.items.ids.astype(int)
    for user, item in pairs(judge.split.validation):
        assert after[user] == [*before[user], item]
        assert [times[user, number[i]] for i in after[user]] == [n // 4 for n in range(11)]
    train = judge.split.train
    assert train.item[judge.order(train)].tolist() == [i for own in before.values() for i in own]


def test_ties_in_a_history_do_not_go_by_item():
    data = from_rows([(0, item, item // 4) for item in range(6)] + [(1, 9, 0)])
    firsts = {histories(judge_for(data, r, candidates="all").test)[0][0] for r in range(30)}
    assert firsts == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("keys", "select", "columns"),
    [
        ({}, "full_ndcg@10", "full_hr@10 full_ndcg@10 hr@10 ndcg@10"),
        ({"candidates": 99}, "ndcg@10", "hr@10 ndcg@10 full_hr@10 full_ndcg@10"),
        ({"full": False}, "ndcg@10", "hr@10 ndcg@10"),
        ({"candidates": 3, "full": False}, "ndcg@3", "hr@3 ndcg@3"),
        ({"candidates": "all", "select": "MRR@5"}, "full_mrr@5", "full_hr@10 full_ndcg@10"),
        ({"metrics": ["gini", "map"]}, "full_ndcg@10", "full_gini@10 full_map@10 map@10"),
    ],
)
def test_what_is_selected_on_and_what_is_shown(keys, select, columns):
    protocol = Protocol(task="ranking", **keys)
    for found in protocol, Protocol.model_validate_json(protocol.model_dump_json()):
        assert (found.select, found.columns) == (select, columns.split())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"candidates": "all", "full": False}, "full cannot be false"),
        ({"candidates": "most"}, "a whole number above 0, or all"),
        ({"full": False, "select": "full_hr@10"}, "needs the full catalogue"),
        ({"full": False, "metrics": ["gini"]}, "needs the full catalogue"),
        ({"select": "full_coverage@10"}, "cannot select on"),
        ({"metrics": ["recall@20"]}, "with its cutoff in k"),
        ({"metrics": ["rmse"]}, "no metric of the ranking task"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Protocol.parse({"task": "ranking"} | keys, "protocol")


def test_full_validation_samples_users_only_where_the_catalogue_is_large():
    def sample(users, items, **keys):
        data = from_rows([(n % users, n % items, n) for n in range(max(3 * users, items))])
        return settle_protocol(Protocol(task="ranking", **keys), data, "x")[0].validation_users

    assert sample(6000, 8001) == sample(6000, 10_001, candidates=99) == "all"
    assert (sample(6000, 10_001), sample(6000, 50_001)) == (4999, 2000)
    assert sample(6000, 50_001, validation_users="all") == "all"


@pytest.mark.parametrize("name", ["popularity", "mean"])
def test_samples_of_users_are_seeded_and_scored_as_they_are_among_all(name):
    data, keys = synthetic(), {"validation_users": 7, "test_users": 11}
    keys |= {"candidates": "all"} if name == "popularity" else {}
    fits = [make_fit(data, name, repeat, keys) for repeat in (0, 1)]
    first, other = (results_of(data, fit)[0] for fit in fits)
    whole = results_of(data, make_fit(data, name, 0, keys | {"test_users": "all"}))[0].evidence
    assert first.values["test_users"] == len(first.evidence["user"]) == 11
    assert set(first.evidence["user"]) != set(other.evidence["user"])
    column = "full_rank" if name == "popularity" else "squared_error"
    among = np.isin(whole["user"], first.evidence["user"])
    assert (first.evidence[column] == whole[column][among]).all()
    assert len(judge_for(data, validation_users=7).validated) == 7


@pytest.mark.parametrize("keys", [{}, {"candidates": "all"}, {"split": "temporal"}])
def test_chance_is_what_random_scores_get(keys):
    judge, rng = judge_for(synthetic(), **keys), np.random.default_rng(0)
    scores = [judge.validate(scorer(rng.random((60, 50)))) for _ in range(400)]
    assert judge.chance[0] == pytest.approx(np.mean(scores), abs=0.006)
    assert judge.chance[1] == pytest.approx(np.std(scores), rel=0.2)


def test_a_given_validation_file_is_the_validation_set():
    data = synthetic()
    part = np.random.default_rng(0).choice(3, len(data.interactions), p=[0.7, 0.15, 0.15])
    split = judge_for(replace(data, validation=part == 1, test=part == 2)).split
    found = [pairs(rows) for rows in (split.train, split.validation, split.test)]
    assert found == [pairs(data.interactions.take(part == n)) for n in range(3)]


def test_a_model_that_needs_order_is_skipped_on_a_random_split(tmp_path):
    source = "from harness.baselines.popularity import Popularity\n"
    (tmp_path / "next.py").write_text(source + "class Next(Popularity):\n    needs_order = True\n")
    for split, status in ("latest", "ok"), ("random", "skipped"):
        protocol = {"task": "ranking", "candidates": "all", "split": split}
        sweep = write_sweep(tmp_path, protocol=protocol, models=["next.py:Next"], repeats=1)
        run_without_ray(sweep, tmp_path / split)
        results = harness.load_results(tmp_path / split)
        assert results["status"].tolist() == [status]
        assert not results.columns.str.match("hr|ndcg").any()
    assert "needs the order" in results["error"][0]
