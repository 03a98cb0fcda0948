"""The metrics against trec_eval and against direct counts, and reading them from a finished run."""

from collections import Counter
from itertools import product
from math import log2

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.errors import InputError
from harness.metrics import GROUPS, Evidence, find
from harness.metrics.evidence import count_shown
from tests.builders import run_without_ray, synthetic, write_sweep
from tests.test_protocol import judge_for, scorer

TREC = {"hr": "success", "recall": "recall", "precision": "P", "ndcg": "ndcg_cut", "map": "map_cut"}


def unseen(judge, user):
    known = judge.split.known
    return np.setdiff1d(np.arange(len(judge.schema.items)), known.item[known.user == user])


@given(st.integers(0, 9999), st.integers(1, 20), st.booleans())
def test_per_user_metrics_equal_trec_evals(seed, k, full):
    judge = judge_for(synthetic(seed=seed % 3), seed, split="temporal")
    scores = np.random.default_rng(seed).permutation(60 * 50).reshape(60, 50)
    evidence, test, lists = Evidence(judge.test(scorer(scores))), judge.split.test, judge.test_lists
    relevant = {str(u): {str(i): 1 for i in test.item[test.user == u]} for u in lists.users}
    assert max(map(len, relevant.values())) > 2
    listed = dict(zip(lists.users, np.split(lists.items, lists.starts[1:-1]), strict=True))
    listed = {user: unseen(judge, user) for user in listed} if full else listed
    best = {u: sorted(items, key=lambda i: -scores[u, i])[:k] for u, items in listed.items()}
    run = {str(u): {str(i): float(scores[u, i]) for i in items} for u, items in best.items()}
    asked = {f"{name}.{k}" for name in TREC.values()} | {"recip_rank"}
    theirs = pytrec_eval.RelevanceEvaluator(relevant, asked).evaluate(run)

    def ours(name):
        terms = find(f"{'full_' * full}{name}@{k}").terms(evidence)
        return dict(zip(map(str, terms.units), terms.sums, strict=True))

    for name, key in {name: f"{key}_{k}" for name, key in TREC.items()}.items():
        assert ours(name) == pytest.approx({user: row[key] for user, row in theirs.items()})
    assert ours("mrr") == pytest.approx({user: row["recip_rank"] for user, row in theirs.items()})
    capped = {u: row[f"P_{k}"] * k / min(k, len(relevant[u])) for u, row in theirs.items()}
    assert ours("capped_recall") == pytest.approx(capped)


@given(st.integers(0, 9999), st.sampled_from([1, 5, 7, 10, 50, 100]))
def test_catalogue_metrics_equal_a_direct_count(seed, k):
    judge = judge_for(synthetic(items=100, interactions=1500), seed)
    count, known = len(judge.schema.items), judge.split.known
    scores = np.random.default_rng(seed).normal(size=(60, count)) + np.arange(count) / 20
    arrays = judge.test(scorer(scores))
    if k in (5, 10, 50, 100):
        del arrays["lists.item"]
    users = judge.split.test.user
    shown = [i for u in users for i in sorted(unseen(judge, u), key=lambda i: -scores[u, i])[:k]]
    times, raters = Counter(shown), Counter(known.item.tolist())
    gaps = sum(abs(times[a] - times[b]) for a, b in product(range(count), repeat=2))
    # With ties at the head's edge, the share is the mean over all ways to break them.
    ahead = [sum(raters[j] > raters[i] for j in range(count)) for i in range(count)]
    level = [sum(raters[j] == raters[i] for j in range(count)) for i in range(count)]
    in_tail = [np.mean(ahead[i] + np.arange(level[i]) >= round(count / 5)) for i in range(count)]
    expected = {
        "coverage": len(times) / count,
        "gini": gaps / (2 * count * len(shown)),
        "popularity": np.mean([raters[i] for i in shown]),
        "novelty": np.mean([-log2(max(1, raters[i]) / 60) for i in shown]),
        "tail_share": np.mean([in_tail[i] for i in shown]),
    }
    found = {name: find(f"full_{name}@{k}").value(Evidence(arrays)) for name in expected}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", ["coverage", "gini", "popularity"])
def test_the_groups_give_the_spread_over_samples_of_users(name):
    rng, column = np.random.default_rng(0), find(f"full_{name}@10")
    values, errors = [], []
    for _ in range(150):
        taste = rng.gamma(4, 0.5, (200, 1))  # some users like rarer items than others do
        lists = (rng.gumbel(size=(200, 400)) - taste * np.log(np.arange(1, 401))).argsort()[:, ::-1]
        arrays = count_shown(np.arange(200), lists[:, :100], 400)
        evidence = Evidence(arrays | {"catalogue.count": np.arange(400, 0, -1)})
        terms = column.terms(evidence)
        assert terms.sums.mean() == pytest.approx(column.value(evidence))
        values.append(terms.sums.mean())
        errors.append(terms.sums.var(ddof=1) / GROUPS)
    assert 0.8 < np.sqrt(np.mean(errors)) / np.std(values) < 1.4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("recal@10", "Did you mean 'recall'"),
        ("auc@10", "is no metric"),
        ("ndcg", "needs a cutoff"),
        ("ndcg@0", "needs a cutoff"),
        ("coverage@10", "Write full_coverage@10"),
        ("rmse@5", "Write rmse"),
    ],
)
def test_an_unknown_name_computes_nothing(name, message):
    with pytest.raises(InputError, match=message):
        find(name)


MINE = """
def reach(ranks, k):
    return (k - ranks.min() + 1).clip(0) / k

def broken(ranks, k):
    return [1, 2]
"""


def run(folder, keep=(), report=None, **protocol):
    keys = {"protocol": {"task": "ranking", "candidates": 20} | protocol, "keep": list(keep)}
    sweep = write_sweep(folder, **keys, report=report or {})
    run_without_ray(sweep, folder / "run")
    return {path: path.stat().st_mtime_ns for path in (folder / "run" / "fits").iterdir()}


def test_changing_k_metrics_or_report_trains_nothing(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    files = run(tmp_path)
    asked = ["full_recall@20", "mrr@5", "full_gini@5", f"{tmp_path}/mine.py:full_reach@20"]
    before = harness.load_results(tmp_path / "run", metrics=asked)
    metrics = ["Recall", "mrr", "gini", "mine.py:reach"]
    assert run(tmp_path, k=[5, 20], metrics=metrics, report={"focus": "gmf"}) == files
    after, names = harness.load_results(tmp_path / "run"), [n.split(":")[-1] for n in asked]
    assert after[names].equals(before[names])
    assert "hr@10" not in after
    hits = harness.load_results(tmp_path / "run", [f"full_hr@{k}" for k in range(1, 21)])
    mean = hits[[f"full_hr@{k}" for k in range(1, 21)]].mean(axis=1)
    assert after["full_reach@20"].tolist() == pytest.approx(mean.tolist())

    (tmp_path / "mine.py").rename(tmp_path / "moved.py")
    assert harness.load_results(tmp_path / "run")[names[:3]].equals(before[names[:3]])
    with pytest.raises(InputError, match="must give a number for the ranks"):
        harness.load_results(tmp_path / "run", [f"{tmp_path}/moved.py:broken@5"])


def test_kept_lists_serve_any_cutoff(tmp_path):
    files = run(tmp_path)
    for name, message in ("full_coverage@3", r"keep: \[lists\]"), ("hr@21", "says nothing"):
        with pytest.raises(InputError, match=message):
            harness.load_results(tmp_path / "run", [name])
    again = run(tmp_path, keep=["lists"])
    assert again.keys() == files.keys()
    found = harness.load_results(tmp_path / "run", [f"full_coverage@{k}" for k in (3, 5)])
    assert (found["full_coverage@3"] < found["full_coverage@5"]).all()
    assert run(tmp_path) == again


@pytest.mark.parametrize(
    "keys", [{"k": [10, 21]}, {"select": "hr@100"}, {"candidates": 5, "k": 10}]
)
def test_a_cutoff_beyond_the_sampled_list_is_refused(keys, tmp_path):
    sweep = write_sweep(tmp_path, protocol={"task": "ranking", "candidates": 20} | keys)
    with pytest.raises(InputError, match=r"says nothing among \d+ sampled items"):
        harness.run_sweep(sweep, out=tmp_path / "run", dry_run=True)
