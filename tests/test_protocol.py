from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.protocol import Protocol
from harness.errors import FitError, InputError
from harness.fitting.outcomes import make_judge
from harness.metrics import Evidence
from harness.planning.ids import RESULTS_VERSION
from harness.protocol import asking
from harness.protocol.splits import make_split, settle_protocol
from harness.protocol.streams import Streams
from harness.protocol.untouched import Untouched
from harness.system.digests import digest
from tests.builders import from_rows, make_fit, protocol_for, results_of, synthetic

ANCHOR = [(99, item, item) for item in range(3)] + [(98, item, 0) for item in range(14)]
logs = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 13), st.integers(0, 3)), max_size=70)
splits = st.sampled_from(["latest", "random"])


def pairs(rows):
    return list(zip(rows.user.tolist(), rows.item.tolist(), strict=True))


def judge_for(data, repeat=0, **protocol):
    return make_judge(make_fit(data, "popularity", repeat, protocol), data)


def negatives(lists):
    """A row for each user."""
    return lists.items[lists.copies > 0].reshape(len(lists.users), -1)


def measure(judge, model):
    evidence, protocol = Evidence(judge.test(model)), judge.protocol
    return {name: protocol.find(name).value(evidence) for name in protocol.columns}, evidence


def scorer(matrix):
    return SimpleNamespace(score=lambda users, items: matrix[users, items])


@given(logs, splits, st.integers(0, 50))
def test_a_split_holds_out_one_test_and_one_validation_item_per_testable_user(log, how, repeat):
    data = from_rows(ANCHOR + log)
    split = judge_for(data, repeat, split=how, candidates=4).split
    assert sorted(pairs(split.train) + pairs(split.validation)) == pairs(split.known)
    assert sorted(pairs(split.known) + pairs(split.test)) == pairs(data.interactions)
    testable = [u for u, n in Counter(data.interactions.user.tolist()).items() if 3 <= n <= 14 - 4]
    assert split.test.user.tolist() == split.validation.user.tolist() == testable
    for held, rest in (split.test, split.known), (split.validation, split.train):
        for user, time in zip(held.user, held.time, strict=True):
            assert how == "random" or time >= rest.time[rest.user == user].max()


@given(logs, splits, st.randoms())
def test_the_order_of_rows_changes_nothing(log, how, random):
    rows = ANCHOR + log
    one, other = from_rows(rows), from_rows(random.sample(rows, len(rows)))
    assert one.fingerprint == other.fingerprint
    first, second = (judge_for(data, split=how, candidates=4) for data in (one, other))
    assert (first.test_lists.items == second.test_lists.items).all()


@given(logs, splits)
def test_negatives_are_distinct_and_untouched(log, how):
    data = from_rows(ANCHOR + log)
    judge = judge_for(data, split=how, candidates=4)
    for held, lists, touched in (
        (judge.split.test, judge.test_lists, data.interactions),
        (judge.split.validation, judge.validation_lists, judge.split.known),
    ):
        assert (lists.items[lists.held] == held.item).all()
        for user, drawn in zip(held.user, negatives(lists), strict=True):
            assert len(set(drawn) & set(range(14)) - set(touched.item[touched.user == user])) == 4


@given(logs)
def test_nth_lists_the_untouched_items_in_order(log):
    data = from_rows(ANCHOR + log)
    rows, untouched = data.interactions, Untouched(data.interactions, data.schema)
    for user, count in enumerate(untouched.counts):
        expected = sorted(set(range(14)) - set(rows.item[rows.user == user]))
        assert untouched.nth(np.full(count, user), np.arange(count)).tolist() == expected


def test_every_set_of_negatives_is_equally_likely():
    data = from_rows([(0, 2, 0)] + [(1, item, 0) for item in range(6)])
    draws = Untouched(data.interactions, data.schema).sample(
        np.zeros(10_000, np.int32), 2, np.random.default_rng(0)
    )
    counts = Counter(map(frozenset, draws.tolist()))
    assert len(counts) == 10
    assert 880 < min(counts.values()) <= max(counts.values()) < 1120


def test_validation_negatives_may_include_the_test_item():
    judge = judge_for(synthetic())
    assert (negatives(judge.validation_lists) == judge.split.test.item[:, None]).any()


def test_times_are_compared_as_integers():
    data = from_rows([(0, item, 2**60 + item) for item in range(5)] + [(1, 9, 0)])
    assert {judge_for(data, r, candidates=1).split.test.item[0] for r in range(10)} == {4}


def test_ties_in_time_are_broken_evenly_across_repeats():
    data = from_rows([(0, item, min(item, 1)) for item in range(5)] + [(1, 9, 0)])
    protocol = protocol_for(data, candidates=1)
    held = Counter(make_split(data, protocol, Streams(0, r)).test.item[0] for r in range(400))
    assert set(held) == {1, 2, 3, 4}
    assert min(held.values()) > 70


def test_users_left_out_are_counted_and_none_at_all_is_an_error():
    data = from_rows([*ANCHOR, (1, 1, 0)])
    notes = settle_protocol(Protocol(task="ranking", candidates=4), data, "x")[1]
    assert notes[0].startswith("1 users have under 3 interactions")
    assert notes[1].startswith("1 users leave under 4 items untouched")
    with pytest.raises(InputError, match=r"Lower protocol\.candidates"):
        settle_protocol(Protocol(task="ranking"), data, "x")


def test_without_times_the_split_is_random_and_latest_is_refused():
    data = from_rows([row[:2] for row in ANCHOR], ["user", "item"])
    assert protocol_for(data, candidates=4).split == "random"
    with pytest.raises(InputError, match="no times"):
        protocol_for(data, split="latest")


@given(logs, st.integers(0, 99))
def test_ranks_and_metrics_match_counting_one_user_at_a_time(log, seed):
    data = from_rows(ANCHOR + log)
    scores = np.random.default_rng(seed).integers(5, size=(len(data.schema.users), 14))  # ties
    judge = judge_for(data, candidates=4, k=[3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asking, "_PAIRS_AT_ONCE", 30)
        metrics, evidence = measure(judge, scorer(scores))
    sampled, full = [], []
    for (user, item), row in zip(pairs(judge.split.test), negatives(judge.test_lists), strict=True):
        others = [i for i in range(14) if (user, i) not in pairs(data.interactions)]
        sampled.append(1 + sum(scores[user, i] >= scores[user, item] for i in row))
        full.append(1 + sum(scores[user, i] >= scores[user, item] for i in others))
    assert (evidence["rank"].tolist(), evidence["full_rank"].tolist()) == (sampled, full)
    gain = {1: 1, 2: 0.6309297535714574, 3: 0.5}
    for prefix, ranks in ("", sampled), ("full_", full):
        assert metrics[f"{prefix}hr@3"] == pytest.approx(np.mean([r in gain for r in ranks]))
        assert metrics[f"{prefix}ndcg@3"] == pytest.approx(np.mean([gain.get(r, 0) for r in ranks]))


@pytest.mark.parametrize("value", [0.0, 1.0, np.inf])
def test_a_constant_scorer_earns_no_hits(value):
    judge, constant = judge_for(synthetic()), scorer(np.full((60, 50), value))
    assert set(measure(judge, constant)[0].values()) == {0}
    assert judge.validate(constant) == 0


def test_a_single_nan_fails_the_fit():
    judge, scores = judge_for(synthetic()), np.zeros((60, 50))
    scores[7, negatives(judge.test_lists)[7, 5]] = np.nan
    with pytest.raises(FitError, match="NaN"):
        judge.test(scorer(scores))


def test_random_scores_earn_what_arithmetic_says():
    data = synthetic(users=20_000, items=200, interactions=80_000)
    scores = np.random.default_rng(0).random((20_000, 200))
    metrics, _ = measure(judge_for(data, candidates=99, full=False), scorer(scores))
    assert metrics == pytest.approx({"hr@10": 0.1, "ndcg@10": 0.0454}, abs=0.006)


def test_results_are_pinned_to_their_version():
    """If a deliberate change fails this, raise RESULTS_VERSION along with the figures."""
    data = from_rows([(u, (u * 7 + n * n) % 41, n // 3) for u in range(30) for n in range(9)])
    judges = [judge_for(data, 3, split=how) for how in ("latest", "random")]
    drawn = digest(*(lists.items for j in judges for lists in (j.test_lists, j.validation_lists)))
    (result,) = results_of(data, make_fit(data, "gmf", dim=8, epochs=2, lr=0.05, batch_size=64))
    assert (RESULTS_VERSION, drawn) == (2, "7ab32a02a9a383f45f81f7f3")
    assert result.arrays["curve.loss"] == pytest.approx([0.6003, 0.48332], rel=1e-4)
    assert result.values["ndcg@10"] == pytest.approx(0.1358, abs=0.005)
