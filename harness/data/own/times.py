"""Turns a column of text into times: whole numbers as they are, and dates as Unix time."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.data.own.table import Column
from harness.data.own.values import number_pattern, numbers, refuse_rounded
from harness.errors import InputError

_FINE = 1_000_000  # if any time has a fraction, all are counted in millionths
_IN_DIGITS = ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
_IN_WORDS = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y")
_DAYS = (
    *(form.replace("/", mark) for form in _IN_DIGITS for mark in "/-"),
    *(form.replace("%b", month) for form in _IN_WORDS for month in ("%b", "%B")),
    "%d.%m.%Y",
    "%d.%m.%y",
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_FORMATS = (
    *_DAYS,
    *map("".join, product(_DAYS, (" ", ", "), _CLOCKS, ("", "%z", " %z", " UTC", " GMT"))),
)


def times(column: Column, time_format: str | None, decimal: str | None) -> tuple[np.ndarray, int]:
    """The times, and what they were multiplied by to make them whole."""
    first = column.values[0].as_py()
    if time_format or not any(re.match(number_pattern(mark), first) for mark in ".,"):
        fine = _dates(column, time_format)
    else:
        with suppress(pa.ArrowInvalid):
            return column.values.cast(pa.int64()).to_numpy()[column.codes], 1
        refuse_rounded(column)
        found = numbers(column, decimal)
        scale = _FINE if (found % 1).any() else 1
        column.refuse(np.abs(found * scale) >= 2.0**63, "is too large for a time")
        return (found * scale).round().astype(np.int64), scale
    return (fine, _FINE) if (fine % _FINE).any() else (fine // _FINE, 1)


def _fits(text: str, form: str) -> bool:
    try:
        datetime.strptime(text, form)
    except ValueError:
        return False
    return True


def _dates(column: Column, time_format: str | None) -> np.ndarray:
    """In microseconds. One format must fit the whole column, and no other with another result."""
    texts, codes = column.values.to_pandas(), column.codes

    def parse(form: str) -> np.ndarray:
        try:
            parsed = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise InputError(f"time_format {form!r} is not valid: {error}.") from None
        return parsed.dt.tz_localize(None).to_numpy("datetime64[us]")

    if time_format:
        readings = {time_format: parse(time_format)}
    else:
        readings = {"ISO8601": parse("ISO8601")}
        if np.isnat(readings["ISO8601"]).any():
            readings |= {form: parse(form) for form in _FORMATS if _fits(texts[0], form)}
    best = min(readings, key=lambda form: np.isnat(readings[form]).sum())
    column.refuse(
        (np.isnat(readings[best]) | texts.isin(["now", "today"]).to_numpy())[codes],
        f"is not a time in the format {best}. Mend it, or give the column's format, such as "
        'time_format: "%d/%m/%Y %H:%M"',
    )
    for form, other in readings.items():
        if not np.isnat(other).any():
            column.refuse(
                (other != readings[best])[codes],
                f'can be read in two ways. Set time_format: "{best}" or time_format: "{form}"',
            )
    return readings[best].view(np.int64)[codes]
