"""Vectors that may hold numbers, text or categories, as responses and covariates do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number, Real
from typing import Any
from unicodedata import normalize

import numpy as np

from ranksieve._checks import InputError, is_instance, warn
from ranksieve._types import Array, Floats, Rows
from ranksieve.data.integers import as_floats
from ranksieve.data.memory import ArraySource, as_array, as_real_array, as_source
from ranksieve.data.source import ColumnSource

#: Each level of a factor becomes a column.
MOST_LEVELS = 1000


@dataclass(frozen=True)
class Coded:
    """Numbers, with NaN for missing. They index `classes` if the input had no order."""

    values: Floats
    classes: list[Any] | None = None

    def labels(self, levels: Floats) -> list[str]:
        """Some of the values, as the user wrote them."""
        items = levels.tolist() if self.classes is None else [self.classes[int(k)] for k in levels]
        return [f"{item:.15g}" if isinstance(item, Real) else str(item) for item in items]


def code_vector(data: Any, role: str) -> Coded:
    for library in ("pandas", "polars"):
        if is_instance(data, library, "DataFrame") and data.shape[1] == 1:
            data = data[data.columns[0]]
    if is_instance(data, "polars", "Series"):
        data = data.to_physical() if str(data.dtype).startswith("Enum") else data
        if data.dtype.is_integer() and data.null_count():  # NumPy would round them to floats
            data = np.array(data.to_list(), dtype=object)
    elif is_instance(getattr(data, "dtype", None), "pandas", "CategoricalDtype"):
        categorical = getattr(data, "array", data)
        codes = np.where(categorical.codes < 0, np.nan, categorical.codes)
        return Coded(codes, None if categorical.ordered else list(categorical.categories))
    elif hasattr(data, "isna") and not isinstance(getattr(data, "dtype", None), np.dtype):
        data = data.to_numpy(dtype=object, na_value=None)

    values = as_array(data, role)
    if values.dtype.kind == "U" and isinstance(data, list | tuple):
        values = np.array(data, dtype=object)  # NumPy would turn a NaN among text into "nan"
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{role} must be a vector; got shape {values.shape}")
    if values.dtype.kind in "OSUT":
        items = [None if _is_missing(item) else item for item in values.tolist()]
        if not all(isinstance(item, Number | np.bool_ | None) for item in items):
            return _code_labels(items)
        values = np.array(items, dtype=object)
    return Coded(as_floats(as_real_array(values, role)))


def named_columns(y: Any) -> tuple[Mapping[str, Any], bool]:
    """The traits or responses by name, and whether y is a collection of them."""
    if is_instance(y, "pandas", "DataFrame") or is_instance(y, "polars", "DataFrame"):
        if len(set(map(str, y.columns))) < y.shape[1]:
            raise InputError("y has two columns of the same name")
        y = {name: y[name] for name in y.columns}
    elif not isinstance(y, Mapping):
        values = as_array(y, "y")
        if values.ndim != 2 or values.shape[1] == 1:
            name = getattr(y, "name", None)
            return {name if name and isinstance(name, str) else "y": y}, False
        y = {f"y{k}": column for k, column in enumerate(values.T)}
    if not y:
        raise InputError("y has no traits")
    return y, True


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or bool(item != item)


def _code_labels(items: list[Any]) -> Coded:
    # An accented letter has two spellings in Unicode, and a Mac's differs from the rest's.
    spelled = {
        text: normalize("NFC", text) for text in {str(item) for item in items if item is not None}
    }
    classes = sorted(set(spelled.values()))
    place_of = {label: float(code) for code, label in enumerate(classes)}
    code_of = {text: place_of[label] for text, label in spelled.items()}
    codes = [np.nan if item is None else code_of[str(item)] for item in items]
    return Coded(np.array(codes), classes)


def warn_of_near_twins(name: str, labels: Sequence[object]) -> None:
    """Labels that differ only in case, width or a closing dot are more often a slip than not."""
    first_of: dict[str, object] = {}
    for label in labels:
        first = first_of.setdefault(normalize("NFKC", str(label)).casefold().strip(" ."), label)
        if first != label:
            warn(
                f"{name} has both {first!r} and {label!r}; if they are one class, spell them alike"
            )
            return


class Covariates(ArraySource):
    """Covariates as numbers, where a text column holds its class codes."""

    def __init__(self, columns: dict[str, Coded]) -> None:
        super().__init__(np.column_stack([c.values for c in columns.values()]), list(columns))
        self.columns = columns
        self.is_nominal = [column.classes is not None for column in columns.values()]

    def of_rows(self, rows: Rows) -> "Covariates":
        return Covariates({k: Coded(v.values[rows], v.classes) for k, v in self.columns.items()})


def as_covariates(data: Any, role: str = "given") -> ColumnSource:
    """Like `as_source`, but text and unordered categories are allowed."""
    if is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "DataFrame"):
        if len(set(data.columns)) < data.shape[1]:
            raise InputError(f"{role} has two columns of the same name")
        if data.shape[1]:
            return Covariates({str(name): code_vector(data[name], role) for name in data.columns})
    elif isinstance(data, Mapping) and data:
        columns = {str(name): code_vector(values, role) for name, values in data.items()}
        if len({len(column.values) for column in columns.values()}) > 1:
            raise InputError(f"{role} has columns of unequal lengths")
        return Covariates(columns)
    elif isinstance(data, ColumnSource) or hasattr(data, "tocsc"):
        return as_source(data, role)
    elif as_array(data, role).ndim == 1:
        return Covariates({role: code_vector(data, role)})
    return as_source(data, role)


def one_hot(codes: Floats) -> Array:
    """A row of indicators for each class among `codes`."""
    return np.asarray(np.unique(codes)[:, None] == codes, dtype=np.float64)


def labels_of(values: Array) -> Array:
    """Numbers as text, with None for missing."""
    if values.dtype == object:
        return values
    return np.array([None if v != v else f"{v:.15g}" for v in values.tolist()], dtype=object)
