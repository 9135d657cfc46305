"""Parquet tables, read a few columns at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ranksieve._checks import InputError
from ranksieve._types import Array, Indices
from ranksieve.columns.readers.contents import Contents, ReadOptions, reading
from ranksieve.columns.readers.ids import id_columns, samples_of, skip_text_columns
from ranksieve.columns.source import ColumnSource


def _is_numeric(kind: Any) -> bool:
    tests = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_boolean,
        pa.types.is_decimal,
        pa.types.is_null,
    )
    return any(test(kind) for test in tests)


class ParquetSource(ColumnSource):
    reads_ahead = reopens = True
    # Arrow holds a copy of a block while we fill ours.
    bytes_per_value = 16

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with reading(path, "Parquet"), pq.ParquetFile(path) as file:
            self.metadata, self.schema = file.metadata, file.schema_arrow
        self.names = self.fields = list(self.schema.names)
        self.n_samples, self.n_features = self.metadata.num_rows, len(self.fields)
        if len(set(self.fields)) < len(self.fields):
            raise InputError(f"{path} has several columns of one name; rename them")

    def columns(self, span: slice) -> list[Any]:
        with (
            reading(self.path, "Parquet"),
            pq.ParquetFile(self.path, metadata=self.metadata) as file,
        ):
            table = file.read(self.fields[span], use_threads=False)
        return [table.column(name) for name in self.fields[span]]

    def read(self, span: slice) -> Array:
        out = np.full((self.n_samples, span.stop - span.start), np.nan, order="F")
        for index, column in enumerate(self.columns(span)):
            if _is_numeric(column.type):
                out[:, index] = column.cast(pa.float64(), safe=False).to_numpy()
        return out


class ParquetTable(Contents):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.table = source = ParquetSource(path)
        header = source.fields
        self.is_text = np.array([not _is_numeric(kind) for kind in source.schema.types])
        # pandas writes a frame's index last.
        index = [
            n for n in (source.schema.pandas_metadata or {}).get("index_columns", ()) if n in header
        ]
        self.ids = id_columns(header, self._texts, options)
        self.not_features = [*self.ids, *map(header.index, index)]
        if (
            not self.ids
            and index
            and (self.is_text[header.index(index[-1])] or index[-1][:2] != "__")
        ):
            self.ids = [header.index(name) for name in index[-2:]]
        samples = samples_of(path, source.n_samples, [self._texts(column) for column in self.ids])
        super().__init__(path, source, samples)
        source.sample_ids = samples.iids

    def _labels(self, column: int) -> list[str | None]:
        items = self.table.columns(slice(column, column + 1))[0].to_pylist()
        return [None if item is None else str(item) for item in items]

    def _texts(self, column: int) -> list[str]:
        return [label or "" for label in self._labels(column)]

    def variable_names(self) -> list[str]:
        return [name for i, name in enumerate(self.names()) if i not in self.not_features]

    def values(self, column: int, as_labels: bool = False) -> Array:
        return (
            np.array(self._labels(column), dtype=object)
            if self.is_text[column]
            else super().values(column)
        )

    def candidates(self, taken: Indices) -> Indices:
        columns = super().candidates(np.r_[taken, self.not_features])
        return skip_text_columns(self.path, self.table.fields, columns, self.is_text)
