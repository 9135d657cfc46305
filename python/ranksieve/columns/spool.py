"""A temporary store for formats that can only be parsed row by row."""

import tempfile
import threading
import weakref

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Array, Indices
from ranksieve.columns.source import ColumnSource, ColumnSubset, side_by_side

_KEPT_IN_MEMORY = 32 << 20


class Spool:
    """Bytes in memory, then in a nameless temporary file that vanishes even if we are killed."""

    def __init__(self, in_memory: int | None = None) -> None:
        self._file = tempfile.SpooledTemporaryFile(in_memory or _KEPT_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, values: Array) -> int:
        """Store the values in C order, and return where."""
        try:
            start = self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(values).reshape(-1).data)
        except OSError as error:
            raise InputError(
                f"can't write to {tempfile.gettempdir()}: {error.strerror}; set TMPDIR to "
                "a folder with room"
            ) from error
        return start

    def get(self, start: int, first: int, count: int, dtype: np.dtype[np.generic]) -> Array:
        """`count` values, from the `first` of those stored at `start`."""
        with self._lock:
            self._file.seek(start + int(first) * dtype.itemsize)
            return np.frombuffer(self._file.read(int(count) * dtype.itemsize), dtype)


class SpooledMatrix:
    """A matrix that grows by batches of rows, each stored column by column."""

    def __init__(self, n_columns: int, dtype: type[np.generic]) -> None:
        self.n_rows, self.n_columns, self.dtype = 0, n_columns, np.dtype(dtype)
        self._spool = Spool()
        self._batches: list[tuple[int, int, int]] = []

    def append(self, rows: Array) -> None:
        start = self._spool.put(rows.T.astype(self.dtype, copy=False))
        self._batches.append((self.n_rows, len(rows), start))
        self.n_rows += len(rows)

    def read(self, rows: slice, columns: slice, order: str) -> Array:
        width = columns.stop - columns.start
        out = np.empty((rows.stop - rows.start, width), self.dtype, "F" if order == "F" else "C")
        for first, count, start in self._batches:
            low, high = max(first, rows.start), min(first + count, rows.stop)
            if low < high:
                batch = self._spool.get(start, columns.start * count, width * count, self.dtype)
                out[low - rows.start : high - rows.start] = batch.reshape(width, count).T[
                    low - first : high - first
                ]
        return out


class SpooledSource(ColumnSource):
    """Its samples are the matrix's rows or, if `transposed`, its columns."""

    reads_ahead = True

    def __init__(self, matrix: SpooledMatrix, transposed: bool = False) -> None:
        self.matrix, self.transposed = matrix, transposed
        shape = matrix.n_rows, matrix.n_columns
        self.n_samples, self.n_features = shape[::-1] if transposed else shape
        self.bytes_per_value = matrix.dtype.itemsize

    def read(self, span: slice) -> Array:
        samples = slice(0, self.n_samples)
        if self.transposed:
            return self.matrix.read(span, samples, "C").T
        return self.matrix.read(samples, span, "F")


class Gathered(ColumnSource):
    """Some columns of a source, read once and kept as stored, to be read again and again."""

    def __init__(self, source: ColumnSource, columns: Indices, block_bytes: int, spool: Spool):
        subset = ColumnSubset(source, columns)
        self._stored_like(subset)
        self.n_features, self.names, self.loci = len(columns), subset.names, subset.loci
        self.reads_ahead = self.reopens = False
        self._spool = spool
        self._places = [
            (spool.put(column), 0, len(column), column.dtype)
            for span in subset.spans(block_bytes)
            for column in subset.read(span).T
        ]

    def read(self, span: slice) -> Array:
        return self.take(np.arange(span.start, span.stop))

    def take(self, columns: Indices) -> Array:
        return side_by_side([self._spool.get(*self._places[c])[:, None] for c in columns.tolist()])
