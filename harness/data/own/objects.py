"""Tables with an object on each line, as JSON or as Python prints a dict."""

import ast
import json
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.data.files import File
from harness.data.own.table import MEMBER_END, Batch, IsHeader, Table
from harness.errors import InputError

# Numbers stay text, as in every other format.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def as_cells(values: Any) -> pa.Array:
    return pa.array(map(_cell, values), pa.large_string())


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | np.ndarray):
        return "".join(member + MEMBER_END for member in map(_cell, value) if member)
    if pd.isna(value):
        return None
    is_exact = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return str(int(value) if is_exact else value)


def read_objects(file: File, encoding: str | None, is_header: IsHeader) -> Table:
    """Its columns are the keys of the first block, or of as many as it takes to find a header."""

    def blocks() -> Iterator[list[dict[str, Any]]]:
        for first, block in file.blocks(encoding):
            lines = enumerate(block.split("\n")[:-1], first)
            yield [_record(line, f"{file.origin}, line {number}") for number, line in lines]

    header: list[str] = []
    for records in blocks():
        header = list(dict.fromkeys([*header, *(key for record in records for key in record)]))
        if is_header(header):
            break

    def batches(places: list[int]) -> Iterator[Batch]:
        line = 1
        for records in blocks():
            columns = [as_cells(record.get(header[n]) for record in records) for n in places]
            yield columns, np.arange(line, line + len(records), dtype=np.int32)
            line += len(records)

    return Table(file.origin, header, len(header), batches)


def _record(line: str, where: str) -> dict[str, Any]:
    try:
        record = _decode(line.strip() or "{}")
        if "\\u" in line:
            json.dumps(record, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        problem = "an escape gives only half of a character"
    except json.JSONDecodeError as error:
        problem = f"{error.msg}, at character {error.colno}"
    except RecursionError:
        problem = "it is over Python's limit of nesting"
    else:
        if isinstance(record, dict):
            return record
        problem = "not an object"
    raise InputError(f"{where}: expected one JSON object a line: {problem}.")


def _decode(line: str) -> Any:
    try:
        return _JSON.decode(line)
    except json.JSONDecodeError:
        with (
            suppress(SyntaxError, ValueError, TypeError, AttributeError, MemoryError),
            warnings.catch_warnings(action="ignore"),  # of Python 2's escapes
        ):
            return {str(key): value for key, value in ast.literal_eval(line).items()}
        raise
