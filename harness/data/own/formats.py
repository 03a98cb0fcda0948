"""The one way in for a table: delimited text, JSON Lines, Parquet or a DataFrame."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from harness.config.datasets import Dialect
from harness.data.own.files import PARQUET, check_size, decode
from harness.data.own.lists import USER_AND_REST, is_line_a_user
from harness.data.own.separated import read_separated
from harness.data.own.table import MEMBER_END, IsHeader, Table
from harness.data.sources import File
from harness.errors import InputError

_LINES_AT_ONCE = 100_000


def read_table(
    source: File | pd.DataFrame,
    key: str,
    dialect: Dialect,
    is_header: IsHeader,
    lists: bool = False,
) -> Table:
    """`key` is the sweep's key for it. `is_header` recognises the header in delimited text."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"The {key} DataFrame")
    if source.content.startswith(PARQUET):
        return _from_parquet(source)
    text = decode(source, dialect.encoding)
    if re.match(r"\s*\[\s*\{", text):
        raise InputError(f"{source.origin} is one JSON array. Save it as JSON Lines, a row a line.")
    if re.match(
        r'(\s*(#|//|```).*\n)*\s*\{\s*"', text
    ):  # a comment above it is refused by its line
        return _from_json_lines(text, source.origin)
    if lists and is_line_a_user(text.split("\n", 200)[:200]):
        return _from_lines(text, source.origin, dialect, is_header)
    return read_separated(text, source.origin, dialect, is_header)


def _from_lines(text: str, origin: str, dialect: Dialect, is_header: IsHeader) -> Table:
    parts = compute.extract_regex(pa.chunked_array([text.split("\n")]), USER_AND_REST)
    first = list(parts[0].as_py().values())
    skip = int(is_header(first) if dialect.header is None else dialect.header)
    lines = np.arange(skip, len(parts)) + 1
    return Table(origin, first if skip else None, 2, parts[skip:].flatten().__getitem__, lines)


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | np.ndarray):
        return "".join(member + MEMBER_END for member in map(_cell, value) if member)
    if pd.isna(value):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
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
        return _from_objects(column.to_pylist())


def _from_objects(values: Any) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(map(_cell, values), pa.large_string())])


def _from_frame(frame: pd.DataFrame, origin: str) -> Table:
    check_size(origin, len(frame))
    if any(frame.index.names):
        frame = frame.reset_index(
            drop=set(frame.index.names) <= set(frame.columns), allow_duplicates=True
        )

    def read(place: int) -> pa.ChunkedArray:
        column = frame.iloc[:, place]
        if column.dtype == object or isinstance(column.dtype, pd.SparseDtype):
            return _from_objects(column)
        return _as_text(pa.table({"cells": column.reset_index(drop=True)})["cells"])

    header = list(map(str, frame.columns))
    return Table(origin, header, len(header), read, np.arange(len(frame)), "row")


def _from_parquet(file: File) -> Table:
    def damaged(error: Exception) -> InputError:
        return InputError(f"{file.origin} is not a sound Parquet file ({error}).")

    try:
        stored = parquet.ParquetFile(pa.BufferReader(file.content))
    except (OSError, pa.ArrowException) as error:
        raise damaged(error) from None
    check_size(file.origin, stored.metadata.num_rows)
    schema = stored.schema_arrow

    def read(place: int) -> pa.ChunkedArray:
        try:
            return _as_text(stored.read([schema.names[place]]).column(0))
        except (OSError, pa.ArrowException) as error:
            raise damaged(error) from None

    rows = np.arange(stored.metadata.num_rows)
    return Table(file.origin, schema.names, len(schema), read, rows, "row")


def _records(text: str, origin: str) -> Iterator[dict[str, Any]]:
    """One for each line. Numbers stay text, as in every other format."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
    for number, line in enumerate(re.finditer(r"(?m)^.*$", text), start=1):
        try:
            record = decoder.decode(line[0].strip() or "{}")
            problem = None if isinstance(record, dict) else "not an object"
            if "\\u" in line[0]:
                json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            problem = "an escape gives only half of a character"
        except json.JSONDecodeError as error:
            problem = f"{error.msg}, at character {error.colno}"
        if problem:
            raise InputError(
                f"{origin}, line {number}: expected one JSON object a line: {problem}."
            )
        yield record


def _from_json_lines(text: str, origin: str) -> Table:
    records, parts = _records(text, origin), []
    while batch := list(islice(records, _LINES_AT_ONCE)):
        columns = {"": pa.nulls(len(batch))}  # keeps the rows of a batch of empty lines
        for key in dict.fromkeys(key for record in batch for key in record if key):
            columns[key] = _from_objects(record.get(key) for record in batch)
        parts.append(pa.table(columns))
    table = pa.concat_tables(parts, promote_options="default").drop_columns("")
    header, lines = table.column_names, np.arange(len(table)) + 1
    return Table(origin, header, len(header), table.column, lines)
