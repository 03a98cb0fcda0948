"""The one way in for a table: delimited text, an object a line, Parquet or a DataFrame."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from harness.config.datasets import Dialect
from harness.data.files import File, check_size
from harness.data.own.lists import is_line_a_user, read_lines
from harness.data.own.objects import as_cells, read_objects
from harness.data.own.separated import read_separated
from harness.data.own.table import Batch, IsHeader, Layout, Table
from harness.errors import InputError

_ROWS_AT_ONCE, _SAMPLE_LINES = 1 << 18, 200


def read_table(
    source: File | pd.DataFrame,
    key: str,
    dialect: Dialect,
    is_header: IsHeader,
    layout: Layout | None = None,
) -> Table:
    """Only the start is read here. `key` is the sweep's key for it, and `layout` is given if the
    table is of interactions."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"The {key} DataFrame")
    if source.is_parquet:
        return _from_parquet(source)
    _, start = next(source.blocks(dialect.encoding), (1, ""))
    lines = start.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    head = "\n".join(lines) + "\n"
    if re.match(r"\s*\[\s*\{", head):
        raise InputError(f"{source.origin} is one JSON array. Save it as JSON Lines, a row a line.")
    # A comment above the objects is refused by its line.
    if re.match(r"""(?:\s*(?:#|//|```).*\n)*+\s*\{\s*u?["']""", head):
        return read_objects(source, dialect.encoding, is_header)
    if layout == "lines" and is_line_a_user(lines, dialect, is_header):
        return read_lines(source, lines, dialect, is_header)
    return read_separated(source, head, dialect, is_header, layout)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        whole = compute.and_(
            compute.equal(column, compute.floor(column)), compute.less(compute.abs(column), 2.0**53)
        )
        if compute.all(whole).as_py():  # such as ids, in a column that has gaps
            column = column.cast(pa.int64())
    elif pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # in UTC
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        return as_cells(column.to_pylist())


def _from_frame(frame: pd.DataFrame, origin: str) -> Table:
    check_size(origin, len(frame))
    if any(frame.index.names):
        frame = frame.reset_index(
            drop=set(frame.index.names) <= set(frame.columns), allow_duplicates=True
        )

    def read(column: pd.Series) -> pa.Array:
        if column.dtype == object or isinstance(column.dtype, pd.SparseDtype):
            return as_cells(column)
        cells = pa.table({"cells": column.reset_index(drop=True)})["cells"]
        return _as_text(cells.combine_chunks())

    def batches(places: list[int]) -> Iterator[Batch]:
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            part = frame.iloc[start : start + _ROWS_AT_ONCE]
            yield [read(part.iloc[:, n]) for n in places], start + np.arange(len(part))

    header = list(map(str, frame.columns))
    return Table(origin, header, len(header), batches, "row")


@contextmanager
def _open_parquet(file: File) -> Iterator[parquet.ParquetFile]:
    with file.open() as stream:
        try:
            # It is read out of order, and a packed stream starts again for each step back.
            is_packed = not isinstance(stream, io.BufferedReader)
            yield parquet.ParquetFile(pa.BufferReader(stream.read()) if is_packed else file.path)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{file.origin} is not a sound Parquet file ({error}).") from None


def _from_parquet(file: File) -> Table:
    with _open_parquet(file) as stored:
        check_size(file.origin, stored.metadata.num_rows)
        header = stored.schema_arrow.names

    def batches(places: list[int]) -> Iterator[Batch]:
        start, names = 0, [header[n] for n in places]
        with _open_parquet(file) as stored:
            for part in stored.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
                yield [_as_text(part[name]) for name in names], start + np.arange(len(part))
                start += len(part)

    return Table(file.origin, header, len(header), batches, "row")
