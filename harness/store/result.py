"""One fit's result, and its form on disk: a Parquet file of one row."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from harness.metrics import Column, Evidence
from harness.store.migration import upgrade_fit

FORMAT_VERSION = 2
MODEL_CHECKSUM = "model_sha256"


@dataclass(frozen=True)
class FitResult:
    """`values` become columns of `results.parquet`. `arrays` are list columns, named
    `evidence.*`, `catalogue.*` and `lists.*` (of the test), `curve.*` or `diagnostics.*`."""

    fit_id: str
    status: Literal["ok", "failed", "skipped"]
    error: str | None = None
    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.arrays)

    @property
    def kept(self) -> list[str]:
        """What it has of the things that a sweep may `keep`."""
        has = {"lists": "lists.item" in self.arrays, "models": MODEL_CHECKSUM in self.values}
        return [name for name in has if has[name]]

    def measure(self, columns: Iterable[Column]) -> dict[str, float]:
        evidence = self.evidence
        return {column.name: column.value(evidence) for column in columns}

    def to_parquet(self) -> bytes:
        columns = {
            "fit_id": [self.fit_id],
            "format_version": [FORMAT_VERSION],
            "status": [self.status],
            "error": pa.array([self.error], pa.string()),
            **{name: [value] for name, value in self.values.items()},
            **{
                name: pa.ListArray.from_arrays([0, len(array)], pa.array(array))
                for name, array in self.arrays.items()
            },
        }
        sink = pa.BufferOutputStream()
        parquet.write_table(
            pa.table(columns),
            sink,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        )
        return sink.getvalue().to_pybytes()

    @classmethod
    def read(cls, path: Path) -> Self:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        values, arrays = {}, {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_list(column.type):
                arrays[name] = column[0].values.to_numpy(zero_copy_only=False)
            else:
                values[name] = column[0].as_py()
        if values.pop("format_version", 1) == 1:
            values = upgrade_fit(values, arrays)
        return cls(values.pop("fit_id"), values.pop("status"), values.pop("error"), values, arrays)
