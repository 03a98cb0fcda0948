"""A user's own train, test and negatives files."""

import io

import pandas as pd
import pytest

import harness
from harness.config.datasets import DatasetEntry
from harness.data.loading import load_dataset
from harness.errors import InputError
from harness.running.run import Run
from tests.builders import run_without_ray, write_sweep

# Popularity: a 3, b 2, c 1, d 1, e 0.
TRAIN = "user,item,rating\n1,a,5\n1,b,3\n2,a,4\n2,c,1\n007,a,2\n007,b,2\n7,d,4.5\n"
TEST = "user,item,rating\n1,c,2\n2,b,5\n7,e,1\n"
NEGATIVES = "(1,c)\td\te\n(2,b)\tb\td\te\n(7,e)\ta\tb\tc\n"


def write(folder, train=TRAIN, test=TEST, negatives=NEGATIVES, **keys):
    entry = {"name": "mine", **keys}
    for role, content in {"train": train, "test": test, "negatives": negatives}.items():
        if content is not None:
            (folder / role).write_bytes(content if isinstance(content, bytes) else content.encode())
            entry[role] = role
    protocol = {"task": "ranking", "split": "given", "candidates": 2, "k": [1]}
    return write_sweep(
        folder, protocol=protocol, datasets=[entry], models=["popularity"], repeats=1
    )


def dataset(sweep):
    return Run.prepare(sweep, None, None, {}, False).plan.datasets["mine"]


def test_given_negatives_are_used_without_the_test_item_itself(tmp_path):
    done = run_without_ray(write(tmp_path), tmp_path / "run")
    assert done.folder.read_fit(done.plan.fits[0].id).arrays["evidence.rank"].tolist() == [2, 1, 4]
    assert "1 test items are among their own negatives" in done.manifest.datasets[0].notes[0]


def test_without_negatives_they_are_sampled(tmp_path):
    done = run_without_ray(write(tmp_path, negatives=None), tmp_path / "run")
    assert done.folder.read_fit(done.plan.fits[0].id).arrays["evidence.rank"].tolist() == [2, 1, 3]


def test_the_lines_of_a_user_with_several_test_items_make_one_list(tmp_path):
    files = {"test": TEST + "7,a,1\n", "negatives": NEGATIVES + "(7,a)\tb\te\n"}
    done = run_without_ray(write(tmp_path, **files), tmp_path / "run")
    fit = done.folder.read_fit(done.plan.fits[0].id)
    assert fit.arrays["evidence.rank"].tolist() == [2, 1, 1, 4]  # user 7's list is a, b, c, e
    assert harness.load_results(tmp_path / "run")["hr@1"][0] == pytest.approx(2 / 3)


def test_a_test_pair_that_is_also_trained_on_is_not_tested(tmp_path):
    data = dataset(write(tmp_path, test=TEST + "007,a,1\n", negatives=None))
    assert (data.test.sum(), data.interactions.rating[0]) == (3, 2)
    assert "1 test pairs are also in the train file" in data.notes[0]


def headless(text):
    return text.split("\n", 1)[1]


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        (lambda t: "\ufeff" + t.replace("\n", "\r\n"), None),
        (lambda t: "\n\n" + t.replace("\n", "\n,,\n\n"), None),
        (lambda t: t.replace(",", ";").replace("user;item", "User ID;Movie_Id"), None),
        (lambda t: t.replace(",", " , "), None),
        (lambda t: "Orders, 2020\n" + t, None),
        (lambda t: "Orders,,\n" + t, {"user": 0, "item": 1, "rating": 2}),
        (lambda t: t.replace(",", "::"), {"user": 0, "item": 1, "rating": 2}),
        (lambda t: headless(t).replace(",", "  "), {"user": 0, "item": 1, "rating": 2}),
        (lambda t: t.replace("user,", "Who,"), {"user": "who", "item": "item", "rating": "rating"}),
    ],
)
def test_files_as_people_save_them(change, columns, tmp_path):
    expected = dataset(write(tmp_path)).fingerprint
    changed = write(tmp_path, change(TRAIN), change(TEST), columns=columns)
    assert dataset(changed).fingerprint == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": TRAIN.replace("2,c,1", "2,c,one")}, "train, line 5, column 'rating': 'one'"),
        ({"train": TRAIN.replace("2,c,1", ",c,1")}, "line 5, column 'user': '' is no user id"),
        ({"train": TRAIN.replace("1,b", "1,é").encode("latin-1")}, "line 3: not UTF-8"),
        ({"train": headless(TRAIN), "negatives": None}, "give their positions"),
        ({"test": ""}, "test has no rows"),
        ({"min_interactions": 2}, "would change the given split"),
        ({"negatives": NEGATIVES.replace("(1,c)", "(1,d)")}, r"no line for \(1,c\)"),
        ({"negatives": NEGATIVES.replace("\ta", "\tz")}, "line 3: item z is in none"),
        ({"test": None}, "both a train and a test file"),
    ],
)
def test_a_fault_is_named(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        harness.run_sweep(write(tmp_path, **files), dry_run=True)


def test_known_errors_on_the_first_fold_of_ml_100k(real_data, tmp_path):
    keys = {"datasets": ["ml-100k-u1"], "models": ["mean", "svdpp", "nmf"], "repeats": 1}
    sweep = write_sweep(tmp_path, protocol={"task": "rating"}, **keys)
    run_without_ray(sweep, tmp_path / "run")
    errors = harness.load_results(tmp_path / "run").set_index("model")["rmse"]
    assert round(errors["mean"], 4) == 1.1537
    # Surprise called directly. Its NMF ranges from 0.973 to 0.980 over ten seeds.
    assert errors["svdpp"] == pytest.approx(0.933, abs=0.004)
    assert errors["nmf"] == pytest.approx(0.977, abs=0.008)


def test_a_pair_stays_in_the_earliest_file_that_has_it(tmp_path):
    files = {"train": "1 a b\n2 b\n", "validation": "1 b c\n2 a\n", "test": "2 c a\n1 d\n"}
    for key, content in files.items():
        (tmp_path / key).write_text(content)
    paths = {key: tmp_path / key for key in files}
    entry = DatasetEntry(name="x", layout="lists", order="file", **paths)
    for _ in "built", "cached":
        data = load_dataset(entry)
        assert data.interactions.time.tolist() == [0, 1, 4, 8, 5, 2, 6]  # 1: a b c d, 2: a b c
        assert (data.validation + 2 * data.test).tolist() == [0, 0, 1, 2, 1, 0, 2]
        assert data.repeats == 2


def parts(train, test):
    frames = [pd.read_csv(io.StringIO(text), dtype=str) for text in (train, test)]
    return load_dataset(DatasetEntry(name="x", train=frames[0], test=frames[1]))


def test_the_files_times_share_a_unit():
    data = parts("user,item,time\n1,a,1.5\n", "user,item,time\n1,b,2\n")
    assert data.interactions.time.tolist() == [1_500_000, 2_000_000]


def test_a_file_that_has_lost_its_leading_zeros_is_refused():
    with pytest.raises(InputError, match="'0451' of train is written '451' in test"):
        parts("user,item\n1,0451\n2,9780\n", "user,item\n2,451\n1,9780\n")
