"""The column source: a matrix that hands out blocks of columns in their stored form."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ranksieve import _core
from ranksieve._types import Array, Indices, Rows

_BLOCK_BYTES = 64 << 20
# The kernels take 64 genotype columns at a time.
_TILE_WIDTH = 64

Columns = slice | Indices


class ColumnSource(ABC):
    """Rows are samples. Subclasses set the attributes and implement `read`."""

    n_samples: int
    n_features: int
    names: Sequence[str] | None = None
    sample_ids: Sequence[str] | None = None
    #: What reading one value costs in memory, which sets the width of a block.
    bytes_per_value: float = 8
    #: Whether `read` gives PLINK's two-bit genotypes, four samples to a byte.
    is_packed: bool = False

    @abstractmethod
    def read(self, columns: Columns) -> Array:
        """The columns as stored: a 2-D array of any real type and layout, with NaN for missing."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_samples, self.n_features

    def name_of(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def label_of_column(self, column: int) -> str:
        return f"column {column}" if self.names is None else f"column {self.names[column]!r}"

    def label_of_row(self, row: int) -> str:
        return f"row {row}" if self.sample_ids is None else f"sample {self.sample_ids[row]!r}"

    def spans(self, widened: bool = False) -> Iterator[slice]:
        """Consecutive blocks that cover the matrix, sized as float64 if `widened`."""
        column_bytes = (8 if widened else self.bytes_per_value) * max(self.n_samples, 1)
        width = max(1, int(_BLOCK_BYTES / column_bytes))
        if width > _TILE_WIDTH:
            width -= width % _TILE_WIDTH
        for start in range(0, self.n_features, width):
            yield slice(start, min(start + width, self.n_features))

    def block(self, span: slice, rows: Rows | None = None, key_offset: int = 0) -> _core.Block:
        """Columns ready for a kernel. Their index plus `key_offset` keys their random draws."""
        data = self.read(span)
        if data.dtype == np.bool_:
            data = data.view(np.uint8)
        elif not data.dtype.isnative or data.dtype.char in "eg":
            data = data.astype(np.float64)
        n_packed = self.n_samples if self.is_packed else None
        return _core.Block(data, span.start + key_offset, rows, n_packed)

    def to_numpy(self, span: slice | None = None, rows: Rows | None = None) -> Array:
        """Columns (all, by default) as float64, with NaN for missing."""
        block = self.block(span or slice(0, self.n_features), rows)
        values = np.empty((block.n_columns, block.n_samples))
        block.read(False, _core.Scaling.none, 0, values, np.empty(block.n_columns))
        return values.T

    def of_rows(self, rows: Rows) -> "ColumnSource":
        """Some rows, given in rising order."""
        return RowSubset(self, rows)


class RowSubset(ColumnSource):
    def __init__(self, source: ColumnSource, rows: Rows) -> None:
        self.source, self.rows, self.names = source, rows, source.names
        self.n_samples, self.n_features = len(rows), source.n_features
        self.bytes_per_value = source.bytes_per_value * source.n_samples / len(rows)

    def read(self, columns: Columns) -> Array:
        return self.source.read(columns)

    def block(self, span: slice, rows: Rows | None = None, key_offset: int = 0) -> _core.Block:
        return self.source.block(span, self.rows if rows is None else self.rows[rows], key_offset)

    def label_of_row(self, row: int) -> str:
        return self.source.label_of_row(int(self.rows[row]))


class ColumnSubset(ColumnSource):
    """Some columns of another source, in their order."""

    def __init__(self, source: ColumnSource, columns: Indices) -> None:
        self.source, self.columns = source, columns
        self.n_samples, self.n_features = source.n_samples, len(columns)
        self.sample_ids = source.sample_ids
        self.bytes_per_value, self.is_packed = source.bytes_per_value, source.is_packed
        keeps_all = len(columns) == source.n_features
        self.names = source.names if keeps_all else [source.name_of(c) for c in columns.tolist()]

    def read(self, columns: Columns) -> Array:
        wanted = self.columns[columns]
        if len(wanted) and (np.diff(wanted) == 1).all():
            return self.source.read(slice(int(wanted[0]), int(wanted[-1]) + 1))
        return self.source.read(wanted)
