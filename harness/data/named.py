"""Published data sets that need no reader: each is an own-data entry with an address."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from harness.config.datasets import DatasetEntry
from harness.data import movielens
from harness.data.dataset import Tables
from harness.data.files import File
from harness.data.own.tables import read_tables
from harness.data.sources import Download, Source
from harness.errors import InputError


@dataclass(frozen=True)
class Named:
    source: Source
    credit: str
    keys: dict[str, Any]  # of the entry, with the files' bare names for paths
    counts: tuple[int, ...]  # users, items, and rows (of the train and test files, if it has them)
    fixed: bool = True  # papers compare figures on exactly these rows, so no other copy will do

    def entry(self, asked: DatasetEntry) -> DatasetEntry:
        """The sweep's entry, completed with this set's keys."""
        given = {key: getattr(asked, key) for key in asked.model_fields_set}
        return DatasetEntry.parse(given | self.keys, f"datasets: {asked.name}")

    def read(self, entry: DatasetEntry, files: dict[str, File]) -> Tables:
        tables = read_tables(entry, {key: files[str(name)] for key, name in entry.inputs.items()})
        rows = tables.interactions
        sizes = [(~rows["test"]).sum(), rows["test"].sum()] if "test" in rows else [len(rows)]
        counts = (rows["user"].nunique(), rows["item"].nunique(), *sizes)
        if counts == self.counts:
            return tables
        difference = f"has {_describe(counts)}, and the published set {_describe(self.counts)}"
        if self.fixed:
            raise InputError(
                f"The copy of {entry.name} in {', '.join(file.origin for file in files.values())} "
                f"{difference}. Delete or replace it, or read it as your own data."
            )
        return replace(tables, notes=(*tables.notes, f"this copy {difference}"))


def _describe(counts: tuple[int, ...]) -> str:
    users, items, *rows = (f"{count:,}" for count in counts)
    return f"{users} users, {items} items and {' + '.join(rows)} rows"


def _on_github(name: str, commit: str, sha256: dict[str, str | None]) -> Source:
    """`commit` is owner/repository/hash. `sha256` has each file's path, and any known checksum."""
    downloads = tuple(
        Download(f"https://raw.githubusercontent.com/{commit}/{path}", known and f"sha256:{known}")
        for path, known in sha256.items()
    )
    return Source(name, (tuple(PurePosixPath(path).name for path in sha256),), downloads)


_SETS = (
    Named(
        _on_github(
            "ncf-ml-1m",
            "hexiangnan/neural_collaborative_filtering/4aab159e81c44b062c091bdaed0ab54ac632371f",
            dict.fromkeys(
                ["Data/ml-1m.train.rating", "Data/ml-1m.test.rating", "Data/ml-1m.test.negative"]
            ),
        ),
        f"{movielens.CREDIT}, as split by He et al. (2017)",
        {
            "train": "ml-1m.train.rating",
            "test": "ml-1m.test.rating",
            "negatives": "ml-1m.test.negative",
            "columns": {"user": 0, "item": 1},
        },
        (6_040, 3_706, 994_169, 6_040),
    ),
    Named(
        _on_github(
            "gowalla",
            "gusye1234/LightGCN-PyTorch/947ca2b3b1d2d3545b114145710cb06c4e57b3d2",
            {
                "data/gowalla/train.txt": None,
                "data/gowalla/test.txt": (
                    "099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3"
                ),
            },
        ),
        "Gowalla (Cho et al., 2011), as split by He et al. (2020)",
        {"train": "train.txt", "test": "test.txt", "layout": "lists"},
        (29_858, 40_981, 810_128, 217_242),
    ),
    Named(
        _on_github(
            "sasrec-ml-1m",
            "kang205/SASRec/e3738967fddab206d6eeb4fda433e7a7034dd8b1",
            {"data/ml-1m.txt": "b725f3acb3986fe3130bffd1e77a74d182a1f51799567a236dbd60270f95b0a2"},
        ),
        f"{movielens.CREDIT}, as prepared by Kang and McAuley (2018)",
        {"interactions": "ml-1m.txt", "columns": {"user": 0, "item": 1}, "order": "file"},
        (6_040, 3_416, 999_611),
    ),
    Named(
        _on_github(
            "amazon-beauty",
            "RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5",
            {"data/Beauty.txt": "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8"},
        ),
        "Amazon Beauty (McAuley et al., 2015), as prepared by Zhou et al. (2020)",
        {"interactions": "Beauty.txt", "layout": "lists", "order": "file"},
        (22_363, 12_101, 198_502),
    ),
    Named(
        Source("ml-100k-u1", (("u1.base", "u1.test"),), movielens.ML_100K.downloads, ("ml-100k",)),
        f"{movielens.CREDIT}, fold u1",
        {
            "train": "u1.base",
            "test": "u1.test",
            "columns": {"user": 0, "item": 1, "rating": 2, "time": 3},
        },
        (943, 1_682, 80_000, 20_000),
    ),
    Named(
        movielens.ML_20M,
        movielens.CREDIT,
        {
            "interactions": "ratings.csv",
            "items": {
                "path": "movies.csv",
                "text": "title",
                "multi": "genres",
                "missing": "(no genres listed)",
            },
        },
        (138_493, 26_744, 20_000_263),
        fixed=False,
    ),
)
NAMED = {named.source.name: named for named in _SETS}
