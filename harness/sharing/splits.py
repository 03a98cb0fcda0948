"""A repeat's rows with their original ids, for other tools."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from harness.config.datasets import PARTS
from harness.data.schema import Interactions, Schema
from harness.planning.outside import as_file_name
from harness.protocol.judge import Judge
from harness.sharing.opening import OpenRun
from harness.system.atomic import write_atomically


def _rows_and_parts(judge: Judge) -> tuple[Interactions, np.ndarray]:
    """For each user, the history that the test gives a model, and then the rows that it scores."""
    split, count = judge.split, len(judge.schema.items)
    known, test = (rows.take(judge.order(rows)) for rows in (split.known, judge.tested))
    trained = np.isin(known.pairs(count), split.train.pairs(count), assume_unique=True)
    parts = np.append(np.where(trained, 0, 1), np.full(len(test), 2))
    present = {name: column for name, column in vars(known).items() if column is not None}
    rows = Interactions(**{k: np.append(column, getattr(test, k)) for k, column in present.items()})
    order = np.argsort(rows.user, kind="stable")
    return rows.take(order), parts[order]


def _table(rows: Interactions, schema: Schema) -> pa.Table:
    columns = {name: column for name, column in vars(rows).items() if column is not None}
    for name, side in ("user", schema.users), ("item", schema.items):
        columns[name] = pa.array(side.ids, pa.large_string()).take(columns[name])
    return pa.table(columns)


def read_split(run: OpenRun, dataset: str | None, repeat: int) -> pd.DataFrame:
    judge = run.judge(run.record(dataset), repeat)
    rows, parts = _rows_and_parts(judge)
    return _table(rows, judge.schema).append_column("part", pa.array(PARTS).take(parts)).to_pandas()


def write_splits(run: OpenRun, target: Path) -> Iterator[Path]:
    """Yields each folder once it is written."""
    for record in run.manifest.datasets:
        for repeat in range(run.manifest.sweep.repeats):
            judge = run.judge(record, repeat)
            rows, parts = _rows_and_parts(judge)
            folder = target / f"{as_file_name(record.name)}-{repeat}"
            for number, part in enumerate(PARTS):
                table = _table(rows.take(parts == number), judge.schema)
                write_atomically(folder / f"{part}.tsv", _as_tsv(table))
            yield folder


def _as_tsv(table: pa.Table) -> bytes:
    """Without quotes, which many tools do not read, unless an id makes them necessary."""
    ids = (compute.unique(table[name]) for name in ("user", "item"))
    quoted = any(compute.any(compute.match_substring_regex(x, '["\t\r\n]')).as_py() for x in ids)
    file = io.BytesIO()
    file.write("\t".join(table.column_names).encode() + b"\n")
    style = "needed" if quoted else "none"
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style=style)
    csv.write_csv(table, file, options)
    return file.getvalue()
