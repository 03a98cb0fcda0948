"""One fit's result, and its form on disk: a Parquet file of one row."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet


@dataclass(frozen=True)
class FitResult:
    """`values` become columns of `results.parquet`. `arrays` are list columns, named
    `evidence.*` (a value per test user), `curve.*` (per epoch) or `diagnostics.*`."""

    fit_id: str
    status: Literal["ok", "failed", "skipped"]
    error: str | None = None
    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def to_parquet(self) -> bytes:
        columns = {
            "fit_id": [self.fit_id],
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
        return cls(values.pop("fit_id"), values.pop("status"), values.pop("error"), values, arrays)
