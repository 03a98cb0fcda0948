"""The published data sets that are declared as own-data entries."""

import hashlib
import zipfile
from dataclasses import replace

import pytest

from harness.data.named import NAMED
from harness.errors import InputError, MissingDataError
from tests.test_data import load, mirror  # noqa: F401

GOWALLA = {"train.txt": "0 0 1 2\n1 1 3\n", "test.txt": "0 3\n1 0 2\n"}
ML_20M = {
    "ratings.csv": "userId,movieId,rating,timestamp\n1,2,3.5,11\n1,29,4.0,12\n2,3,0.5,10\n",
    "movies.csv": (
        'movieId,title,genres\n2,"Blue, The (1902)",A|B\n3,"""Red"" (1901)",(no genres listed)\n'
        "29,Café (1903),B\n"
    ),
}


def put(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
    return folder


@pytest.fixture
def small_gowalla(monkeypatch):
    """With the counts and the checksum of the made-up files."""
    source = NAMED["gowalla"].source
    train, test = source.downloads
    known = "sha256:" + hashlib.sha256(GOWALLA["test.txt"].encode()).hexdigest()
    source = replace(source, downloads=(train, replace(test, checksum=known)))
    small = replace(NAMED["gowalla"], source=source, counts=(2, 4, 5, 3))
    monkeypatch.setitem(NAMED, "gowalla", small)


def test_a_set_is_found_packed_or_unpacked_and_before_loose_files(small_gowalla, tmp_path):
    put(tmp_path / "a" / "gowalla", GOWALLA)
    put(tmp_path / "b", GOWALLA)
    put(tmp_path / "c", {"train.txt": "of another set", "test.txt": ""})
    with zipfile.ZipFile(tmp_path / "c" / "gowalla.zip", "w") as archive:
        for name, content in GOWALLA.items():
            archive.writestr(f"data/{name}", content)
    for folder in "abc":
        data = load("gowalla", tmp_path / folder)
        assert data.interactions.item[data.test].tolist() == [3, 0, 2]


def test_downloads_are_checked_by_checksum_or_counts(small_gowalla, mirror, tmp_path):  # noqa: F811
    served, asked = mirror
    put(served / "gowalla", {"train.txt": "0 0 1 2\n1 1\n", "test.txt": "0 3\n"})
    with pytest.raises(MissingDataError, match=r"test\.txt failed \(the checksum is wrong"):
        load("gowalla", None)
    put(served / "gowalla", GOWALLA)
    with pytest.raises(InputError, match=r"4 \+ 3 rows, and the published set .* 5 \+ 3 rows"):
        load("gowalla", None)
    (tmp_path / "cache/downloads/gowalla/train.txt").unlink()
    assert len(load("gowalla", None).interactions) == 8
    asked.clear()
    assert len(load("gowalla", None).interactions) == 8
    assert not asked


def test_ml_20m_has_titles_and_genres_and_takes_filters(tmp_path):
    put(tmp_path / "ml-20m", ML_20M)
    for _ in "built", "cached":
        data = load("ml-20m", tmp_path)
        assert data.interactions.rating.tolist() == [3.5, 4, 0.5]
        assert data.titles.tolist() == ["Blue, The (1902)", "Café (1903)", '"Red" (1901)']
        fields = {field.name: field for field in data.schema.items.attributes}
        assert fields["genres"].values.tolist() == [[1, 2], [2, -1], [0, -1]]
        assert "this copy has 2 users, 3 items and 3 rows" in data.notes[-1]
    assert load("ml-20m", tmp_path, min_rating=4).titles.tolist() == ["Café (1903)"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"min_interactions": 5}, "change the given split"), ({"layout": "lists"}, "layout needs")],
)
def test_a_key_that_makes_no_sense_is_refused(keys, message, tmp_path):
    with pytest.raises((InputError, ValueError), match=message):
        load("gowalla", tmp_path, **keys)


@pytest.mark.parametrize(
    ("name", "rows", "tested"),
    [
        ("ncf-ml-1m", 1_000_209, 6_040),
        ("gowalla", 1_027_370, 217_242),
        ("sasrec-ml-1m", 999_611, None),
        ("amazon-beauty", 198_502, None),
    ],
)
def test_the_real_sets_lose_no_row(name, rows, tested, real_data):
    if not (real_data / f"{name}.zip").exists():
        pytest.skip(f"there is no {name}.zip")
    data = load(name, real_data)
    assert (len(data.interactions), data.repeats) == (rows, 0)
    assert data.test.sum() == tested if tested else len(set(data.interactions.time)) == rows
