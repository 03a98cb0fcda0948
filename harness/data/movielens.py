"""MovieLens 100K and 1M, as GroupLens publishes them."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from harness.data.dataset import Attributes, Tables, band
from harness.data.files import File
from harness.data.sources import Download, Source
from harness.errors import InputError

CREDIT = "MovieLens, by GroupLens (Harper and Konstan, 2015)"


def _at_grouplens(name: str, files: tuple[str, ...], md5: str) -> Source:
    url = f"https://files.grouplens.org/datasets/movielens/{name}.zip"
    return Source(name, (files,), (Download(url, f"md5:{md5}"),))


ML_100K = _at_grouplens(
    "ml-100k", ("u.data", "u.user", "u.item"), "0e33842e24a9c977be4e0107933c0723"
)
ML_1M = _at_grouplens(
    "ml-1m", ("ratings.dat", "users.dat", "movies.dat"), "c4d9eecfca2ab87c1945afe126590906"
)
ML_20M = _at_grouplens("ml-20m", ("ratings.csv", "movies.csv"), "cd245b17a1ae2cc31bb14903e1204af3")

_AGE_BANDS: list[float] = [18, 25, 35, 45, 50, 56]  # ML-1M's own
_RATINGS: dict[str, type] = {"user": int, "item": int, "rating": int, "time": int}


def read_100k(files: dict[str, File]) -> Tables:
    ratings = _read(files["u.data"], "\t", _RATINGS)
    users = _read(
        files["u.user"], "|", {"id": int, "age": int, "gender": str, "occupation": str, "zip": str}
    )
    flags = {f"genre {n}": int for n in range(19)}
    about = {"id": int, "title": str, "release": str, "video": str, "url": str}
    items = _read(files["u.item"], "|", about | flags)
    # The first flag means "unknown".
    items["genres"] = [np.flatnonzero(row[1:]).tolist() for row in items[list(flags)].to_numpy()]
    return _tables(ratings, users, items, published=100_000)


def read_1m(files: dict[str, File]) -> Tables:
    ratings = _read(files["ratings.dat"], "::", _RATINGS)
    users = _read(
        files["users.dat"],
        "::",
        {"id": int, "gender": str, "age": int, "occupation": int, "zip": str},
    )
    items = _read(files["movies.dat"], "::", {"id": int, "title": str, "genres": str})
    items["genres"] = items["genres"].str.strip().str.split("|")
    return _tables(ratings, users, items, published=1_000_209)


def _read(file: File, separator: str, columns: dict[str, type]) -> pd.DataFrame:
    try:
        table = csv.read_csv(
            io.BytesIO(file.read().replace(separator.encode(), b"\x1f")),
            csv.ReadOptions(column_names=list(columns), encoding="latin-1"),
            csv.ParseOptions(delimiter="\x1f", quote_char=False),
            csv.ConvertOptions(
                column_types={
                    k: pa.int64() if t is int else pa.string() for k, t in columns.items()
                },
                null_values=[],
            ),
        ).to_pandas()
        if table.empty:
            raise ValueError("it has no rows")
        if "id" in table and (again := table["id"].duplicated()).any():
            raise ValueError(f"id {table['id'][again].iloc[0]} has two rows")
    except ValueError as error:
        reason = str(error).replace("\x1f", separator)[:200]
        raise InputError(
            f"{file.origin} is not as GroupLens publishes it ({reason}). Use the original file."
        ) from None
    return table


def _tables(
    ratings: pd.DataFrame, users: pd.DataFrame, items: pd.DataFrame, published: int
) -> Tables:
    users["age"] = band(users["age"], _AGE_BANDS)
    users["zip"] = users["zip"].str.strip().str.split("-").str[0]
    items = items.set_index("id")
    notes = [f"this copy has {len(ratings):,} ratings, and the published set {published:,}"]
    return Tables(
        ratings,
        Attributes(
            users.set_index("id"),
            dict.fromkeys(["gender", "age", "occupation", "zip"], "categorical"),
        ),
        Attributes(items, {"title": "text", "genres": "multi"}, items["title"]),
        tuple(notes if len(ratings) != published else []),
    )
