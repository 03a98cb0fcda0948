import zipfile

import pandas as pd
import pytest

from harness.config.datasets import Dialect
from harness.data import book_crossing
from harness.data.files import File
from harness.data.own.formats import read_table
from harness.data.sources import read_source
from harness.errors import MissingDataError
from tests.test_data import load

# Made-up rows. User 9 has four, and goes first; that leaves book R with four, so it goes too.
RATINGS = [(u, f"0{b}X", b % 2 * 7) for u in range(1, 6) for b in range(5)]
RATINGS += [(u, "R", 5) for u in (1, 2, 3, 4, 9)] + [(9, f"0{b}X", 0) for b in range(3)]
USERS = [
    (1, "a, b, España", 20),
    (2, 'c, "n/a", españa', None),
    (3, "d,\ne, n/a", 244),
    (4, "", 60),
]
BOOKS = [("00X", 'The "One"; Again', "Ann Ó", 1999, "P"), ("01X", "Two", "ANN Ó", 0, "Q")]
HEADERS = [
    ("User-ID", "ISBN", "Book-Rating"),
    ("User-ID", "Location", "Age"),
    ("ISBN", "Book-Title", "Book-Author", "Year-Of-Publication", "Publisher"),
]


def write(path, names, separator, quote, missing, encoding):
    def cell(value):
        return missing if value is None else '"' + str(value).replace('"', quote) + '"'

    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        for name, header, rows in zip(names, HEADERS, [RATINGS, USERS, BOOKS], strict=True):
            lines = [separator.join(map(cell, row)) + "\r\n" for row in [header, *rows]]
            archive.writestr(name, "".join(lines).encode(encoding))
    return load("book-crossing", path.parent)


def test_both_layouts_give_the_same_filtered_data(tmp_path):
    names = ["BX-Book-Ratings.csv", "BX-Users.csv", "BX-Books.csv"]
    original = write(tmp_path / "a" / "BX-CSV-Dump.zip", names, ";", '\\"', "NULL", "latin-1")
    names = ["Ratings.csv", "Users.csv", "Books.csv"]
    kaggle = write(tmp_path / "b" / "book-crossing.zip", names, ",", '""', "", "utf-8")
    assert original.fingerprint == kaggle.fingerprint
    users, items = original.schema.users, original.schema.items
    assert (len(users), items.ids[0], len(items), len(original.interactions)) == (5, "00X", 5, 25)
    codes = {f.name: f.values[:, 0].tolist() for f in (*users.attributes, *items.attributes[1:])}
    assert codes == {
        "age": [1, 0, 0, 2, 0],
        "region": [1, 1, 0, 0, 0],
        "author": [1, 1, 0, 0, 0],
        "year": [1, 0, 0, 0, 0],
        "publisher": [1, 2, 0, 0, 0],
    }


def test_it_is_never_downloaded(tmp_path):
    with pytest.raises(MissingDataError, match=r"Put book-crossing\.zip or BX-CSV-Dump\.zip"):
        load("book-crossing", tmp_path)


def test_the_real_set_has_the_papers_size(real_data):
    if not (real_data / "BX-CSV-Dump.zip").exists():
        pytest.skip("there is no BX-CSV-Dump.zip")
    rows = book_crossing.read(read_source(book_crossing.SOURCE, real_data)).interactions
    sizes = rows["user"].nunique(), rows["item"].nunique(), len(rows)
    assert sizes == (21_915, 39_702, 608_766)


def test_kaggles_copy_with_semicolons_and_short_names(tmp_path):
    tables = {
        "Ratings.csv": [("User-ID", "ISBN", "Rating"), *RATINGS],
        "Users.csv": [("User-ID", "Age"), (1, 20), (2, ""), (4, 60)],
        "Books.csv": [("ISBN", "Title", "Author", "Year", "Publisher"), BOOKS[1]],
    }
    for name, rows in tables.items():
        lines = (";".join(map(str, row)) + "\n" for row in rows)
        (tmp_path / name).write_text("".join(lines), encoding="utf-8")
    data = load("book-crossing", tmp_path)
    (age,) = data.schema.users.attributes
    assert (len(data.interactions), age.values[:, 0].tolist()) == (25, [1, 0, 0, 2, 0])
    assert data.titles.tolist() == [None, "Two", None, None, None]


def test_the_real_dump_is_read_as_own_data(real_data):
    if not (dump := real_data / "BX-CSV-Dump.zip").exists():
        pytest.skip("there is no BX-CSV-Dump.zip")
    for name in "BX-Users.csv", "BX-Books.csv":
        file = File(dump / name)
        table = read_table(file, name, Dialect(encoding="latin-1"), lambda row: len(row) > 2)
        with file.open() as stream:
            expected = pd.read_csv(
                stream, sep=";", encoding="latin-1", escapechar="\\", dtype=str, na_filter=False
            )
        found = table.columns({"id": 0})
        assert found["id"].cells.to_pylist() == expected.iloc[:, 0].str.strip().tolist()
