"""Splits go out as the fits had them, and another tool's lists come back to the same tests."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.cli.export import main
from harness.errors import InputError
from harness.sharing.opening import OpenRun
from tests.builders import run_without_ray, write_sweep

DATA = {"name": "synthetic", "generator": {"users": 120, "items": 90, "interactions": 1500}}
METRICS = ["hr", "ndcg", "recall", "mrr", "coverage", "novelty"]
PROTOCOL = {
    "task": "ranking",
    "split": "random",
    "k": [5, 20],
    "metrics": METRICS,
    "candidates": 30,
}
EASE = {"name": "ease", "params": {"penalty": 20}}


def run(folder, out="out", **keys):
    keys = {"datasets": [DATA], "protocol": PROTOCOL, "models": [EASE]} | keys
    return run_without_ray(write_sweep(folder, **keys), folder / out).folder.path


def outside(lists="lists-{repeat}.tsv", **params):
    return {"name": "outside", "params": {"lists": lists, **params}}


def lists_of(run_dir, repeat, n=20):
    model = harness.load_model(run_dir, "ease", repeat=repeat)
    return model.recommend(model.users, n)


def save(folder, tables):
    for repeat, table in enumerate(tables):
        table.to_csv(folder / f"lists-{repeat}.tsv", sep="\t", index=False)


def full_metrics(run_dir, model):
    rows = harness.load_results(run_dir).query("model == @model")
    return rows.filter(regex="^full_").reset_index(drop=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    run_dir = run(tmp_path_factory.mktemp("source"), keep=["models"])
    return run_dir, [lists_of(run_dir, repeat) for repeat in range(2)]


def tied_rows(folder):
    """Ids that a careless writer would change, and few distinct times."""
    rng = np.random.default_rng(0)
    users = ["007", "7", 'a "b"', "c\td", "é", *map(str, range(100, 160))]
    pairs = [(user, f"0{item}") for user in users for item in rng.choice(40, 9, replace=False)]
    rows = pd.DataFrame(pairs, columns=["user", "item"])
    rows = rows.assign(
        rating=rng.integers(1, 11, len(rows)) / 2, time=rng.integers(6, size=len(rows))
    )
    rows.to_csv(folder / "rows.csv", index=False)
    return rows


@pytest.mark.parametrize(
    "keys",
    [
        {"task": "ranking", "candidates": "all", "validation_users": 10},
        {"task": "ranking", "candidates": 5, "split": "temporal", "cut": 4, "test_users": 20},
        {"task": "rating"},
    ],
)
def test_exported_splits_are_the_fits_rows_in_their_order(keys, tmp_path):
    rows, ranks = tied_rows(tmp_path), keys["task"] == "ranking"
    entry = {"name": "../my/rows", "interactions": "rows.csv"}
    out = run(tmp_path, datasets=[entry], protocol=keys, models=["popularity" if ranks else "mean"])
    assert main([str(out), "--splits", str(tmp_path / "splits")]) == 0
    split, folder = harness.load_split(out, repeat=1), tmp_path / "splits" / "..%2Fmy%2Frows-1"
    assert len(split.merge(rows)) == len(split) == len(split.drop_duplicates(["user", "item"]))
    assert len(split) == len(rows) or "test_users" in keys
    for part, wanted in split.groupby("part"):
        found = pd.read_csv(folder / f"{part}.tsv", sep="\t", dtype={"user": str, "item": str})
        assert found.to_numpy().tolist() == wanted.drop(columns="part").to_numpy().tolist()

    opened = OpenRun(out)
    judge = opened.judge(opened.record(None), 1)
    users, items = judge.schema.users.ids, judge.schema.items.ids
    for part, own in ("train", judge.split.train), ("test", judge.tested):
        found = split[split["part"] == part]
        assert sorted(zip(found["user"], found["item"], strict=True)) == sorted(
            zip(users[own.user], items[own.item], strict=True)
        )
    if ranks:
        history = judge.test_exam.histories.of(np.arange(len(users)))
        assert split.query("part != 'test'")["item"].tolist() == items[history.items].tolist()


def test_data_are_found_again_or_refused(tmp_path):
    rows, keys = tied_rows(tmp_path), {"protocol": {"task": "rating"}, "models": ["mean"]}
    out = run(tmp_path, datasets=[{"name": "mine", "interactions": "rows.csv"}], **keys)
    expected = harness.load_split(out)
    frame = {"datasets": [{"name": "mine", "interactions": rows}]}
    run_without_ray(tmp_path / "study.yaml", tmp_path / "framed", frame)
    with pytest.raises(InputError, match="came from a DataFrame"):
        harness.load_split(tmp_path / "framed")
    pd.testing.assert_frame_equal(
        harness.load_split(tmp_path / "framed", overrides=frame), expected
    )

    (moved := tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "rows.csv", moved)
    rows[1:].to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="have changed since the run"):
        harness.load_split(out)
    pd.testing.assert_frame_equal(
        harness.load_split(out, overrides={"paths_from": moved}), expected
    )


def test_a_folder_of_format_1_gives_its_own_split_or_none(tmp_path):
    old = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "old")
    opened = OpenRun(old)
    evidence = opened.first_result(opened.manifest.settings[0].fit_ids).evidence
    _, items = opened.folder.read_ids(opened.record(None).fingerprint)
    test = harness.load_split(old).query("part == 'test'")
    assert test["item"].tolist() == items[evidence["item"]].tolist()

    manifest = json.loads((old / "manifest.json").read_text())
    manifest["datasets"][0]["protocol"]["split"] = "random"  # as if it were now drawn so
    (old / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="cannot draw the split"):
        harness.load_split(old)


def test_a_models_lists_give_its_own_metrics_as_far_as_they_reach(source, tmp_path):
    run_dir, lists = source
    (tmp_path / "own.py").write_text(
        "def top(ranks, k): return ranks[0] <= k\ndef place(ranks, k): return ranks[0]\n"
    )
    lists[0][["item", "user", "score"]].sample(frac=1, random_state=0).to_parquet(tmp_path / "l0")
    ranked = lists[1].rename(columns={"user": "User ID", "item": "item_id:token"})
    ranked.assign(rank=ranked["rank"] - 1).drop(columns="score").to_csv(tmp_path / "l1", sep=";")
    out = run(tmp_path, models=[outside("l{repeat}")], keep=["models"])
    pd.testing.assert_frame_equal(full_metrics(out, "outside"), full_metrics(run_dir, "ease"))

    asked = ["full_hr@21", "full_coverage@50", "hr@5", f"{tmp_path}/own.py:full_place@5"]
    results = harness.load_results(out, [*asked, f"{tmp_path}/own.py:full_top@5"])
    assert results[[*asked[:3], "full_place@5", "train_seconds"]].isna().all(axis=None)
    assert results["full_top@5"].tolist() == results["full_hr@5"].tolist()
    served = harness.load_lists(out, repeat=1)
    assert served.recommend(served.users, 100)["item"].tolist() == lists[1]["item"].tolist()


def test_several_test_items_and_a_sample_of_users(tmp_path):
    protocol = PROTOCOL | {"split": "temporal", "test_users": 30, "candidates": "all"}
    run_dir = run(tmp_path, protocol=protocol, keep=["models"])
    users = [harness.load_split(run_dir, repeat=n).query("part == 'test'")["user"] for n in (0, 1)]
    assert set(users[0]) != set(users[1])
    harness.load_model(run_dir).recommend(pd.concat(users), 20).to_csv(tmp_path / "all.csv")
    run(tmp_path, protocol=protocol, models=[EASE, outside("all.csv")])
    assert harness.load_results(run_dir)["test_rows"].min() > 30
    pd.testing.assert_frame_equal(full_metrics(run_dir, "outside"), full_metrics(run_dir, "ease"))


def test_the_id_has_each_files_content_and_not_its_name(source, tmp_path):
    lists = source[1]

    def ids(**params):
        return harness.load_results(run(tmp_path, models=[outside(**params)]))["fit_id"].tolist()

    save(tmp_path, lists)
    first = ids()
    for repeat in range(2):
        shutil.copy(tmp_path / f"lists-{repeat}.tsv", tmp_path / f"synthetic.{repeat}")
    assert ids(lists="{dataset}.{repeat}") == first
    save(tmp_path, [lists[0], lists[1].assign(rank=21 - lists[1]["rank"])])
    assert [old == new for old, new in zip(first, ids(), strict=True)] == [True, False]


def with_history(run_dir, table, repeat, parts):
    """As from a tool that puts those items first."""
    split = harness.load_split(run_dir, repeat=repeat)
    own = split.loc[split["part"].isin(parts), ["user", "item"]].assign(score=1e6)
    return pd.concat([own, table.drop(columns="rank")])


def test_items_of_the_history_are_taken_out_and_shorten_a_list(source, tmp_path):
    run_dir, lists = source
    expected = full_metrics(run_dir, "ease")
    tables = [with_history(run_dir, lists[n].query("rank < 20"), n, ["validation"]) for n in (0, 1)]
    save(tmp_path, tables)
    found = full_metrics(run(tmp_path, models=[outside()]), "outside")
    pd.testing.assert_frame_equal(found.filter(like="@5"), expected.filter(like="@5"))
    assert found.filter(like="@20").isna().all(axis=None)

    save(tmp_path, [with_history(run_dir, lists[n], n, ["train", "validation"]) for n in (0, 1)])
    with pytest.raises(InputError, match="in their user's training rows"):
        run(tmp_path, models=[outside()])
    found = full_metrics(run(tmp_path, models=[outside(drop_training_items=True)]), "outside")
    pd.testing.assert_frame_equal(found, expected)


def test_a_short_list_is_whole_only_if_the_sweep_says_so(source, tmp_path):
    run_dir, (table, _) = source
    hits = table.merge(harness.load_split(run_dir).query("part == 'test'"))
    user = hits.query("rank > 3")["user"].iloc[0]
    save(tmp_path, [table[(table["user"] != user) | (table["rank"] <= 3)]])
    assert (
        full_metrics(run(tmp_path, models=[outside()], repeats=1), "outside").isna().all(axis=None)
    )
    found = full_metrics(run(tmp_path, models=[outside(list_length=20)], repeats=1), "outside")
    assert found["full_hr@20"][0] == pytest.approx((len(hits) - 1) / table["user"].nunique())
    with pytest.raises(InputError, match="no list is that long"):
        run(tmp_path, models=[outside(list_length=50)], repeats=1)


def test_tied_scores_count_against_the_test_item(source, tmp_path):
    run_dir, lists = source
    save(tmp_path, [table[["user", "item"]].assign(score=1) for table in lists])
    found = full_metrics(run(tmp_path, models=[outside()]), "outside")
    assert not found["full_hr@5"].any()
    assert found["full_hr@20"].tolist() == full_metrics(run_dir, "ease")["full_hr@20"].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b: [b, a], "seems to be of another split"),
        (lambda a, b: [a, a], "has the lists of repeat 0"),
        (lambda a, b: [a], r"repeat 1: Cannot read .*lists-1.tsv"),
        (lambda a, b: [a, b[20:]], "no list for 1 of the"),
        (lambda a, b: [a.assign(item="x" + a["item"]), b], "line 2, column 'item'.* is no id"),
        (lambda a, b: [a.assign(user=""), b], "column 'user'.* is no id"),
        (lambda a, b: [pd.concat([a, a[:1]]), b], "in this user's list twice"),
        (lambda a, b: [a[["user", "item"]], b], "needs a header with user, item, and rank"),
        (lambda a, b: [a[["user", "item"]].assign(score=np.nan), b], "is not a number"),
    ],
)
def test_lists_that_do_not_belong_are_refused(change, message, source, tmp_path):
    save(tmp_path, change(*source[1]))
    with pytest.raises(InputError, match=message):
        run(tmp_path, models=[outside()])


def test_lists_of_a_tool_that_trained_on_the_test_rows_are_refused(source, tmp_path):
    run_dir = source[0]
    table = lists_of(run_dir, 0, n=40).merge(harness.load_split(run_dir), how="left")
    save(tmp_path, [table[table["part"].isna()]])
    with pytest.raises(InputError, match="has no user's test item"):
        run(tmp_path, models=[outside()], repeats=1)


def test_a_repeat_that_only_swaps_the_last_two_rows_is_told_apart(tmp_path):
    rows = tied_rows(tmp_path)
    rows.assign(time=rows.groupby("user").cumcount().clip(upper=7)).to_csv(tmp_path / "rows.csv")
    keys = {"datasets": [{"name": "mine", "interactions": "rows.csv"}]}
    keys["protocol"] = {"task": "ranking", "candidates": "all"}
    run_dir = run(tmp_path, **keys, keep=["models"])
    save(tmp_path, [lists_of(run_dir, 1), lists_of(run_dir, 0)])
    with pytest.raises(InputError, match="leaves out the histories of repeat 1"):
        run(tmp_path, **keys, models=[outside()])


def test_a_demo_skips_the_lists(tmp_path):
    sweep = write_sweep(tmp_path, models=["popularity", outside()], repeats=1)
    results = harness.run_sweep(sweep, out=tmp_path / "out", demo=True, dry_run=True)
    assert results["status"].tolist() == ["pending", "skipped"]
