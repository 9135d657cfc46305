"""The column source: a matrix that hands out blocks of columns in their stored form."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ranksieve import _core
from ranksieve._runtime import in_threads
from ranksieve._types import Array, Indices, Mask, Rows
from ranksieve.data.integers import as_floats, has_large_integers
from ranksieve.data.read_ahead import Item, read_ahead
from ranksieve.genotypes.block import Genotypes, on_diploid_scale, packed_calls
from ranksieve.genotypes.variants import Variants

BLOCK_BYTES = 64 << 20
# The kernels take 64 genotype columns at a time.
TILE_WIDTH = 64
_WINDOW_BYTES = 4 << 20
_VALUES_PER_THREAD = 1 << 19


#: The name under which pickles of format 1 know the table.
Loci = Variants


class ColumnSource(ABC):
    """Rows are samples. Subclasses set the attributes and implement `read`."""

    n_samples: int
    n_features: int
    names: Sequence[str] | None = None
    sample_ids: Sequence[str] | None = None
    variants: Variants | None = None
    #: 1 for male, 2 for female and 0 for unknown, if the input says.
    sexes: Array | None = None
    #: The samples that the user's filters leave, if not all.
    kept: Mask | None = None
    #: Each column's place in the input before the user's filters, if not its own.
    input_indices: Indices | None = None
    #: What reading one value costs in memory, which sets the width of a block.
    bytes_per_value: float = 8
    #: "values" have NaN for missing. "calls" are int8 genotypes, missing unless 0, 1 or 2. "bed"
    #: packs PLINK's two-bit genotypes four samples to a byte.
    encoding: Literal["values", "calls", "bed"] = "values"
    #: If the values are a genotype file's dosages: the steps of a copy that hold them in 16 bits.
    dosage_steps = 0
    #: Whether reading takes long enough to be done while the previous block is scored.
    reads_ahead = False
    #: Whether a pickled copy reopens its file, so that a worker process can read for itself.
    reopens = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"variants" if key == "loci" else key: v for key, v in state.items()})

    @property
    def loci(self) -> Variants | None:
        """Another name for `variants`."""
        return self.variants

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
        return self.loaded(lambda span: self.block(span, rows, key_offset), block_bytes, start)

    def loaded(
        self, load: Callable[[slice], Item], block_bytes: int | None, start: int = 0
    ) -> Iterator[tuple[slice, Item]]:
        """As `blocks`, in any form."""
        spans = list(self.spans(block_bytes, start=start))
        blocks = ((span, load(span)) for span in spans)
        yield from read_ahead(blocks) if self.reads_ahead and len(spans) > 1 else blocks

    def write_rounded(self, columns: Indices, steps: int, out: Array) -> bool:
        """Decode dosages straight to rows of 16 bits, if the format can. Threads may share it."""
        return False

    def rounded(self, span: slice, n_threads: int) -> Array | None:
        """A row of `dosage_steps` a copy for each column, by `write_rounded`."""
        columns = np.arange(span.start, span.stop)
        out = np.empty((len(columns), self.n_samples), np.uint16)
        count = max(1, min(n_threads, len(columns), out.size // _VALUES_PER_THREAD))

        def write(some: Indices) -> bool:
            return self.write_rounded(some, self.dosage_steps, out[some[0] - span.start :])

        return out if min(in_threads(write, np.array_split(columns, count), count)) else None

    def genotypes(self, span: slice, n_threads: int = 1) -> Genotypes:
        """Columns ready for a study's kernels."""
        variants = self.variants and self.variants[span]
        if self.encoding != "values":
            stored = self.read(span).T
            packed = stored if self.encoding == "bed" else packed_calls(stored)
            return Genotypes.from_packed(packed, self.n_samples, variants)
        if variants is None:
            return Genotypes(self.block(span), None)
        if self.dosage_steps and (rounded := self.rounded(span, n_threads)) is not None:
            return Genotypes.from_rounded(rounded, self.dosage_steps, variants)
        if self.dosage_steps:
            return Genotypes.from_dosages(self.read(span).T, self.dosage_steps, variants)
        is_diploid = (variants.ploidy.max(axis=1) == 2).all()
        values = self.block(span) if is_diploid else _core.Block(self.dosages(span).T)
        return Genotypes(values, variants.ploidy)

    def dosages(self, span: slice, rows: Rows | None = None) -> Array:
        """A row of float64 for each column, on the scale of `genotypes`."""
        values = self.to_numpy(span, rows).T
        if self.encoding != "values" or self.variants is None:
            return values
        return on_diploid_scale(values, self.variants[span], is_matrix=not self.dosage_steps)

    def described(self) -> Variants:
        """What the input says of its columns, whether or not they are genotypes."""
        names = self.names or list(map(self.name_of, range(self.n_features)))
        index = np.arange(self.n_features) if self.input_indices is None else self.input_indices
        return (self.variants or Variants(None)).with_columns(name=names, index=index)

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
            bare.names = bare.variants = None
            shard: ColumnSource = ColumnSubset(bare, np.arange(span.start, span.stop))
        else:
            shard = Held(self, self.read(span))
        shard.names = [self.name_of(column) for column in range(span.start, span.stop)]
        return shard

    def _stored_like(self, source: "ColumnSource") -> None:
        self.n_samples, self.sample_ids = source.n_samples, source.sample_ids
        self.bytes_per_value, self.encoding = source.bytes_per_value, source.encoding
        self.reads_ahead, self.reopens = source.reads_ahead, source.reopens
        self.dosage_steps = source.dosage_steps


class Held(ColumnSource):
    """Some columns of a source, in memory as they were stored."""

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
        for of_other_columns in ("names", "variants"):
            vars(self).pop(of_other_columns, None)

    @property
    def _is_whole(self) -> bool:
        return len(self.columns) == self.source.n_features

    @cached_property
    def names(self) -> Sequence[str] | None:  # type: ignore[override]
        if self._is_whole:
            return self.source.names
        return [self.source.name_of(column) for column in self.columns.tolist()]

    @cached_property
    def variants(self) -> Variants | None:  # type: ignore[override]
        whole = self.source.variants
        return whole if whole is None or self._is_whole else whole[self.columns]

    def read(self, span: slice) -> Array:
        return self.source.take(self.columns[span])

    def take(self, columns: Indices) -> Array:
        return self.source.take(self.columns[columns])

    def write_rounded(self, columns: Indices, steps: int, out: Array) -> bool:
        return self.source.write_rounded(self.columns[columns], steps, out)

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
        self.dosage_steps = min(part.dosage_steps for part in parts)
        if len(tables := [part.variants for part in parts if part.variants]) == len(parts):
            self.variants = Variants.joined(tables)

    def _pieces(self, span: slice) -> Iterator[tuple[ColumnSource, slice]]:
        for part, start in zip(self.parts, self.starts.tolist(), strict=False):
            low, high = max(span.start - start, 0), min(span.stop - start, part.n_features)
            if low < high:
                yield part, slice(low, high)

    def read(self, span: slice) -> Array:
        return side_by_side([part.read(piece) for part, piece in self._pieces(span)])

    def shares(self, columns: Indices) -> list[tuple[ColumnSource, Indices]]:
        """The parts that hold any of these columns, each with its own numbers for them."""
        pieces = np.split(columns, np.searchsorted(columns, self.starts[1:-1]))
        shares = zip(self.parts, self.starts, pieces, strict=False)
        return [(part, own - start) for part, start, own in shares if len(own)]

    def take(self, columns: Indices) -> Array:
        return side_by_side([part.take(own) for part, own in self.shares(columns)])

    def write_rounded(self, columns: Indices, steps: int, out: Array) -> bool:
        for part, own in self.shares(columns):
            if not part.write_rounded(own, steps, out):
                return False
            out = out[len(own) :]
        return True

    def shard(self, span: slice) -> ColumnSource:
        return Concatenated([part.shard(piece) for part, piece in self._pieces(span)])
