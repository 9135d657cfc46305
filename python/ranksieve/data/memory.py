"""Column sources over what is already in memory. None copies or widens a matrix whole."""

from collections.abc import Callable
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from ranksieve._checks import InputError, is_instance
from ranksieve._types import Array
from ranksieve.data.integers import EXACT_IN_FLOAT64, as_floats, exact_floats
from ranksieve.data.source import ColumnSource

_REAL_KINDS = "biuf"


class ArraySource(ColumnSource):
    def __init__(self, values: Array, names: list[str] | None = None) -> None:
        self.values, self.names = values, names
        self.n_samples, self.n_features = values.shape
        self.bytes_per_value = 8 if np.ma.isMaskedArray(values) else values.itemsize

    def read(self, span: slice) -> Array:
        block = self.values[:, span]
        return as_floats(block) if isinstance(block, np.ma.MaskedArray) else block


class SparseSource(ColumnSource):
    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsc()
        self.n_samples, self.n_features = matrix.shape
        self.bytes_per_value = matrix.dtype.itemsize

    def read(self, span: slice) -> Array:
        return np.asarray(self.matrix[:, span].toarray(order="F"))

    def shard(self, span: slice) -> ColumnSource:
        shard = SparseSource(self.matrix[:, span])
        shard.names = [self.name_of(column) for column in range(span.start, span.stop)]
        return shard


class PandasSource(ColumnSource):
    def __init__(self, frame: Any, role: str) -> None:
        self.frame, self.names = frame, [str(name) for name in frame.columns]
        self.n_samples, self.n_features = frame.shape
        for name, dtype in frame.dtypes.items():
            _require_numbers(dtype.kind in _REAL_KINDS, role, name, dtype)

    def read(self, span: slice) -> Array:
        part = self.frame.iloc[:, span]
        dtypes = set(part.dtypes)
        if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
            return np.asarray(part.to_numpy())
        values = part.to_numpy(dtype=np.float64, na_value=np.nan)
        return _unrounded(values, lambda k: part.iloc[:, k].tolist())


class PolarsSource(ColumnSource):
    def __init__(self, frame: Any, role: str) -> None:
        self.frame, self.names = frame, list(frame.columns)
        self.n_samples, self.n_features = frame.shape
        for name, dtype in frame.schema.items():
            _require_numbers(dtype.is_numeric() or str(dtype) == "Boolean", role, name, dtype)

    def read(self, span: slice) -> Array:
        part = self.frame[:, span]
        is_plain = len(set(part.dtypes)) == 1 and part.dtypes[0].is_integer()
        values = np.asarray((part if is_plain else part.cast(float)).to_numpy())
        return _unrounded(values, lambda k: part[:, k].to_list())


def _unrounded(values: Array, items_of: Callable[[int], list[Any]]) -> Array:
    """A matrix of floats, with any column that was made from large integers made again."""
    if values.dtype != np.float64:
        return values
    is_large = np.fmax.reduce(np.abs(values), axis=0, initial=0) >= EXACT_IN_FLOAT64
    values = values.copy() if is_large.any() else values
    for k in np.flatnonzero(is_large).tolist():
        items, is_present = np.array(items_of(k), dtype=object), ~np.isnan(values[:, k])
        if all(isinstance(item, Integral) for item in items[is_present]):
            values[:, k] = exact_floats(items, is_present)
    return values


def _require_numbers(is_numeric: bool, role: str, name: object, dtype: object) -> None:
    if not is_numeric:
        raise InputError(
            f"column {name!r} of {role} holds {dtype}, not numbers; drop it or code it as numbers"
        )


def as_source(data: Any, role: str = "X") -> ColumnSource:
    """A source over any matrix that we accept. A vector becomes one column."""
    if isinstance(data, ColumnSource):
        return data
    if isinstance(data, str | PathLike):
        raise InputError(f"{role} is a path; open the file with ranksieve.read first")
    if is_instance(data, "anndata", "AnnData"):
        source = as_source(data.X, role)
        source.names, source.sample_ids = list(data.var_names), list(data.obs_names)
        return source
    for library, frame_source in (("pandas", PandasSource), ("polars", PolarsSource)):
        if is_instance(data, library, "Series"):
            return frame_source(data.to_frame(), role)
        if is_instance(data, library, "DataFrame"):
            return frame_source(data, role)
    if hasattr(data, "tocsc"):
        _require_real(data.dtype, role)
        return SparseSource(data if data.ndim == 2 else data.reshape(-1, 1))

    values = as_real_array(data, role)
    if values.ndim not in (1, 2):
        raise InputError(f"{role} must be a vector or a matrix; got shape {values.shape}")
    return ArraySource(values[:, None] if values.ndim == 1 else values)


def as_array(data: Any, role: str) -> Array:
    """An array of any type, sharing memory with `data` where it can."""
    if is_instance(data, "torch", "Tensor"):
        if data.device.type != "cpu":
            raise InputError(f"{role} is on {data.device}; move it to the CPU")
        is_numpy_type = "bfloat16" not in str(data.dtype)
        return np.asarray((data if is_numpy_type else data.float()).detach())
    try:
        return data if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError as error:
        raise InputError(f"{role} has rows of unequal lengths") from error


def as_real_array(data: Any, role: str) -> Array:
    values = as_array(data, role)
    if values.dtype == object and not any(isinstance(v, str | bytes) for v in values.flat):
        try:
            columns = values.reshape(len(values), -1) if values.ndim and values.size else values
            floats = columns.astype(np.float64)
            if floats.ndim == 2:
                floats = _unrounded(floats, lambda k: columns[:, k].tolist())
            return floats.reshape(values.shape)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{role} must hold real numbers: {error}") from error
    _require_real(values.dtype, role)
    return values


def _require_real(dtype: np.dtype[Any], role: str) -> None:
    if dtype.kind not in _REAL_KINDS:
        found = "text" if dtype.kind in "OSUT" else dtype
        raise InputError(f"{role} must hold real numbers, but holds {found}")
