"""The column source: a matrix that hands out blocks of columns in their stored form."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranksieve import _core
from ranksieve._types import Array, Indices, Mask, Rows
from ranksieve.columns.integers import as_floats, has_large_integers
from ranksieve.columns.read_ahead import read_ahead

BLOCK_BYTES = 64 << 20
# The kernels take 64 genotype columns at a time.
TILE_WIDTH = 64
_WINDOW_BYTES = 4 << 20


@dataclass(frozen=True)
class Loci:
    """Where the columns lie on the genome."""

    chromosomes: Array
    positions: Indices
    #: The alleles that a value counts, and those that it doesn't, as objects.
    counted_alleles: Array | None = None
    other_alleles: Array | None = None

    def __getitem__(self, columns: Indices | slice) -> "Loci":
        return Loci(*(values[columns] for values in self._arrays()))

    def _arrays(self) -> list[Array]:
        arrays = (self.chromosomes, self.positions, self.counted_alleles, self.other_alleles)
        return [values for values in arrays if values is not None]

    @staticmethod
    def joined(parts: Sequence["Loci"]) -> "Loci":
        return Loci(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=False)))


class ColumnSource(ABC):
    """Rows are samples. Subclasses set the attributes and implement `read`."""

    n_samples: int
    n_features: int
    names: Sequence[str] | None = None
    sample_ids: Sequence[str] | None = None
    loci: Loci | None = None
    #: The samples that the user's filters leave, if not all.
    kept: Mask | None = None
    #: Each column's place in the input before the user's filters, if not its own.
    input_indices: Indices | None = None
    #: What reading one value costs in memory, which sets the width of a block.
    bytes_per_value: float = 8
    #: "values" have NaN for missing. "calls" are int8 genotypes, missing unless 0, 1 or 2. "bed"
    #: packs PLINK's two-bit genotypes four samples to a byte.
    encoding: Literal["values", "calls", "bed"] = "values"
    #: Whether reading takes long enough to be done while the previous block is scored.
    reads_ahead = False
    #: Whether a pickled copy reopens its file, so that a worker process can read for itself.
    reopens = False

    @abstractmethod
    def read(self, span: slice) -> Array:
        """Consecutive columns as stored: a 2-D array of any real type and layout."""

    def take(self, columns: Indices) -> Array:
        """Any columns, in rising order, as `read` gives them."""
        first, last = int(columns[0]), int(columns[-1])
        if last - first + 1 == len(columns):
            return self.read(slice(first, last + 1))
        # Reading across a short gap costs less than reading twice.
        window = max(1, int(_WINDOW_BYTES / (self.bytes_per_value * self.n_samples)))
        is_cut = (np.diff(columns // window) > 0) | (np.diff(columns) > 1 + window // 16)
        return side_by_side(
            [
                self.read(slice(int(run[0]), int(run[-1]) + 1)).T[run - run[0]].T
                for run in np.split(columns, np.flatnonzero(is_cut) + 1)
            ]
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_samples, self.n_features

    def name_of(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def label_of_column(self, column: int) -> str:
        return f"column {column}" if self.names is None else f"column {self.names[column]!r}"

    def label_of_row(self, row: int) -> str:
        return f"row {row}" if self.sample_ids is None else f"sample {self.sample_ids[row]!r}"

    def spans(
        self, block_bytes: int | None = None, widened: bool = False, start: int = 0
    ) -> Iterator[slice]:
        """Consecutive blocks that cover the matrix, sized as float64 if `widened`."""
        column_bytes = (8 if widened else self.bytes_per_value) * max(self.n_samples, 1)
        width = max(1, int((block_bytes or BLOCK_BYTES) / column_bytes))
        if width > TILE_WIDTH:
            width -= width % TILE_WIDTH
        for first in range(start, self.n_features, width):
            yield slice(first, min(first + width, self.n_features))

    def block(self, span: slice, rows: Rows | None = None, key_offset: int = 0) -> _core.Block:
        """Columns ready for a kernel. Their index plus `key_offset` keys their random draws."""
        data = self.read(span)
        if data.dtype == np.bool_:
            data = data.view(np.uint8)
        elif not data.dtype.isnative or data.dtype.char in "eg" or has_large_integers(data):
            data = as_floats(data)
        n_packed = self.n_samples if self.encoding == "bed" else None
        return _core.Block(data, span.start + key_offset, rows, n_packed, self.encoding == "calls")

    def blocks(
        self,
        block_bytes: int | None = None,
        rows: Rows | None = None,
        key_offset: int = 0,
        start: int = 0,
    ) -> Iterator[tuple[slice, _core.Block]]:
        """Every block from column `start`. A file's next is read while the caller works on this."""
        spans = list(self.spans(block_bytes, start=start))
        blocks = ((span, self.block(span, rows, key_offset)) for span in spans)
        yield from read_ahead(blocks) if self.reads_ahead and len(spans) > 1 else blocks

    def to_numpy(self, span: slice | None = None, rows: Rows | None = None) -> Array:
        """Columns (all, by default) as float64, with NaN for missing."""
        block = self.block(span or slice(0, self.n_features), rows)
        values = np.empty((block.n_columns, block.n_samples))
        block.read(False, _core.Scaling.none, 0, values, np.empty(block.n_columns))
        return values.T

    def of_rows(self, rows: Rows) -> "ColumnSource":
        """Some rows, given in rising order."""
        return RowSubset(self, rows)

    def shard(self, span: slice) -> "ColumnSource":
        """These columns as a source to pickle: a file's address, or else the values."""
        if self.reopens:
            bare = copy.copy(self)
            bare.names = bare.loci = None
            shard: ColumnSource = ColumnSubset(bare, np.arange(span.start, span.stop))
        else:
            shard = _Held(self, self.read(span))
        shard.names = [self.name_of(column) for column in range(span.start, span.stop)]
        return shard

    def _stored_like(self, source: "ColumnSource") -> None:
        self.n_samples, self.sample_ids = source.n_samples, source.sample_ids
        self.bytes_per_value, self.encoding = source.bytes_per_value, source.encoding
        self.reads_ahead, self.reopens = source.reads_ahead, source.reopens


class _Held(ColumnSource):
    def __init__(self, source: ColumnSource, stored: Array) -> None:
        self._stored_like(source)
        self.stored, self.n_features = stored, stored.shape[1]
        self.reads_ahead = self.reopens = False

    def read(self, span: slice) -> Array:
        return (
            np.asfortranarray(self.stored[:, span])
            if self.encoding == "bed"
            else self.stored[:, span]
        )


class RowSubset(ColumnSource):
    def __init__(self, source: ColumnSource, rows: Rows) -> None:
        self.source, self.rows, self.names = source, rows, source.names
        self.n_samples, self.n_features = len(rows), source.n_features
        self.kept = None if source.kept is None else source.kept[rows]
        self.bytes_per_value = source.bytes_per_value * source.n_samples / len(rows)

    def read(self, span: slice) -> Array:
        return self.to_numpy(span)

    def block(self, span: slice, rows: Rows | None = None, key_offset: int = 0) -> _core.Block:
        return self.source.block(span, self.rows if rows is None else self.rows[rows], key_offset)

    def label_of_row(self, row: int) -> str:
        return self.source.label_of_row(int(self.rows[row]))


def side_by_side(parts: list[Array]) -> Array:
    """Joined so that each column is contiguous, as packed genotypes must be."""
    if len(parts) == 1:
        return parts[0]
    shape = len(parts[0]), sum(part.shape[1] for part in parts)
    return np.concatenate(
        parts, axis=1, out=np.empty(shape, np.result_type(*{p.dtype for p in parts}), "F")
    )


class ColumnSubset(ColumnSource):
    """Some columns of another source, in rising order."""

    def __init__(self, source: ColumnSource, columns: Indices) -> None:
        self._stored_like(source)
        self.source, self.columns, self.n_features = source, columns, len(columns)
        keeps_all = len(columns) == source.n_features
        self.loci = source.loci if keeps_all else source.loci and source.loci[columns]
        self.names = source.names if keeps_all else [source.name_of(c) for c in columns.tolist()]

    def read(self, span: slice) -> Array:
        return self.source.take(self.columns[span])

    def take(self, columns: Indices) -> Array:
        return self.source.take(self.columns[columns])

    def shard(self, span: slice) -> ColumnSource:
        wanted = self.columns[span]
        return ColumnSubset(
            self.source.shard(slice(int(wanted[0]), int(wanted[-1]) + 1)), wanted - wanted[0]
        )


class Concatenated(ColumnSource):
    """Sources of the same samples and encoding, side by side."""

    def __init__(self, parts: list[ColumnSource]) -> None:
        self._stored_like(parts[0])
        self.parts, self.starts = parts, np.cumsum([0, *(part.n_features for part in parts)])
        self.n_features = int(self.starts[-1])
        self.bytes_per_value = max(part.bytes_per_value for part in parts)
        if all(part.names is not None for part in parts):
            self.names = [name for part in parts for name in part.names or ()]
        if len(loci := [part.loci for part in parts if part.loci]) == len(parts):
            self.loci = Loci.joined(loci)

    def _pieces(self, span: slice) -> Iterator[tuple[ColumnSource, slice]]:
        for part, start in zip(self.parts, self.starts.tolist(), strict=False):
            low, high = max(span.start - start, 0), min(span.stop - start, part.n_features)
            if low < high:
                yield part, slice(low, high)

    def read(self, span: slice) -> Array:
        return side_by_side([part.read(piece) for part, piece in self._pieces(span)])

    def take(self, columns: Indices) -> Array:
        pieces = np.split(columns, np.searchsorted(columns, self.starts[1:-1]))
        shares = zip(self.parts, self.starts, pieces, strict=False)
        return side_by_side([part.take(own - start) for part, start, own in shares if len(own)])

    def shard(self, span: slice) -> ColumnSource:
        return Concatenated([part.shard(piece) for part, piece in self._pieces(span)])
