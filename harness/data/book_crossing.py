"""Book-Crossing, as the original dump or as Kaggle serves it, filtered as in IFDNAMF's paper."""

import io
from typing import Any

import pandas as pd

from harness.data.dataset import Attributes, Tables, band
from harness.data.files import File
from harness.data.sources import Source
from harness.errors import InputError

CREDIT = "Book-Crossing (Ziegler et al., 2005)"
_ORIGINAL = ("BX-Book-Ratings.csv", "BX-Users.csv", "BX-Books.csv")
_KAGGLE = ("Ratings.csv", "Users.csv", "Books.csv")
SOURCE = Source("book-crossing", (_ORIGINAL, _KAGGLE), aliases=("BX-CSV-Dump",))

_FEWEST_ROWS = 5
_AGE_BANDS: list[float] = [18, 25, 35, 45, 50, 56]
_YEAR_BANDS: list[float] = [1970, 1980, 1985, 1990, 1993, 1996, 1998, 2000, 2002]
_COLUMNS = (
    {"User-ID": "user", "ISBN": "item", "Book-Rating": "rating"},
    {"User-ID": "id", "Location": "region", "Age": "age"},
    {
        "ISBN": "id",
        "Book-Title": "title",
        "Book-Author": "author",
        "Year-Of-Publication": "year",
        "Publisher": "publisher",
    },
)
# Kaggle's second copy has semicolons, these shorter names, and no locations.
_SHORT = {
    "Rating": "Book-Rating",
    "Title": "Book-Title",
    "Author": "Book-Author",
    "Year": "Year-Of-Publication",
}


def read(files: dict[str, File]) -> Tables:
    original = tuple(files) == _ORIGINAL
    ratings, users, books = (
        _read(file, columns, original)
        for file, columns in zip(files.values(), _COLUMNS, strict=True)
    )
    # One pass: users, and then books. Zero ratings are interactions too.
    for side in ("user", "item"):
        ratings = ratings[ratings.groupby(side)[side].transform("size") >= _FEWEST_ROWS]
    if ratings.empty:
        raise InputError(f"No user and book of book-crossing have {_FEWEST_ROWS} rows each.")

    users = (
        users[users["id"].isin(ratings["user"].unique().astype(str))]
        .drop_duplicates("id")
        .set_index("id")
    )
    users["age"] = band(_within(users["age"], 5, 100), _AGE_BANDS)
    if "region" in users:
        users["region"] = _name(users["region"].str.split(",").str[-1])
    books = books[books["id"].isin(ratings["item"].unique())].drop_duplicates("id").set_index("id")
    books["year"] = band(_within(books["year"], 1450, 2006), _YEAR_BANDS)  # crawled in 2004
    books["author"], books["publisher"] = _name(books["author"]), _name(books["publisher"])
    return Tables(
        ratings,
        Attributes(users, {name: "categorical" for name in ("age", "region") if name in users}),
        Attributes(
            books,
            {
                "title": "text",
                "author": "categorical",
                "year": "categorical",
                "publisher": "categorical",
            },
            books["title"],
        ),
    )


def _read(file: File, columns: dict[str, str], original: bool) -> pd.DataFrame:
    content = file.read()
    dialect: dict[str, Any] = {"sep": ";" if b";" in content.partition(b"\n")[0] else ","}
    if original:
        dialect |= {"encoding": "latin-1", "escapechar": "\\"}
    try:
        table = pd.read_csv(
            io.BytesIO(content),
            usecols=lambda name: _SHORT.get(name, name) in columns,
            dtype=str,
            na_filter=False,
            **dialect,
        ).rename(columns=_SHORT)
        if absent := sorted(columns.keys() - {*table, "Location"}):
            raise ValueError(f"it has no column {absent[0]}")
        table = table.rename(columns=columns)
        return table.astype({"user": "int64", "rating": "int64"}) if "rating" in table else table
    except ValueError as error:
        raise InputError(
            f"{file.origin} is not as Book-Crossing is published ({str(error)[:200]}). "
            "Use the original file."
        ) from None


def _within(column: pd.Series, low: int, high: int) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers.where(numbers.between(low, high))


def _name(column: pd.Series) -> pd.Series:
    names = column.str.casefold().str.strip(' ".')
    return names.where(~names.isin(["", "n/a", "null"]))
