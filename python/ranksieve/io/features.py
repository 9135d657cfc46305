"""A table's columns as numbers, whatever they hold: text and categories become codes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, is_instance, listing, notice
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.data.column import Coded, code_vector
from ranksieve.data.memory import as_source
from ranksieve.data.source import ColumnSource, ColumnSubset
from ranksieve.io.dataset import Dataset
from ranksieve.io.ids import NEARLY_UNIQUE, is_likely_id_name

_TIME = r"([ T]\d\d?:\d\d.*)?"
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?" + _TIME)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=/)\d\d)" + _TIME)
_MONTH_NAMED = re.compile(
    r"(\d\d?[- ][A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d\d?),?[- ](\d\d){1,2}" + _TIME
)
_FEWEST_JUDGED = 20


@dataclass(frozen=True)
class Features:
    source: ColumnSource
    #: The columns that the source's own numbers don't give.
    coded: dict[int, Coded]
    #: Those that count seconds since 1970.
    dates: frozenset[int] = frozenset()

    @classmethod
    def of(cls, data: Any, role: str = "X") -> "Features":
        if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "OUM":
            import pandas as pd

            data = pd.DataFrame(data).infer_objects().add_prefix("x")
        others: dict[int, Any] = {}
        if isinstance(data, Dataset):
            others = dict(data.text_columns())
        elif is_instance(data, "pandas", "DataFrame"):
            others = {k: data.iloc[:, k] for k, t in enumerate(data.dtypes) if t.kind not in "biuf"}
            data = data.copy(deep=False)
            for k in others:
                data.isetitem(k, np.zeros(len(data), bool))
        elif is_instance(data, "polars", "DataFrame"):
            kinds = enumerate(data.dtypes)
            others = {k: data[:, k] for k, t in kinds if not t.is_numeric() and str(t) != "Boolean"}
            data = data.with_columns(column.is_null() for column in others.values())
        source = as_source(data, role)
        found = {k: _coded(v, f"{source.label_of_column(k)} of {role}") for k, v in others.items()}
        dates = frozenset(k for k, (_, is_date) in found.items() if is_date)
        return cls(source, {k: coded for k, (coded, _) in found.items()}, dates)

    def classes(self, column: int) -> list[Any] | None:
        return self.coded[column].classes if column in self.coded else None

    def values(self, columns: Indices, rows: Rows) -> Floats:
        """A row for each of these rising columns."""
        some = None if len(rows) == self.source.n_samples else rows
        values = ColumnSubset(self.source, columns).to_numpy(rows=some).T
        for k in np.flatnonzero(np.isin(columns, [*self.coded])):
            values[k] = self.coded[columns[k]].values[rows]
        return np.asarray(values)

    def identifiers(self, rows: Rows, by_name: bool = True) -> list[int]:
        """The columns to skip, with a notice: text that hardly repeats and, if `by_name`, whole
        numbers that don't under a name such as `id`."""
        names = self.source.names or () if by_name and not self.source.variants else ()
        judged = {k for k in self.coded if self.classes(k) is not None}
        judged |= {k for k, name in enumerate(names) if is_likely_id_name(name)} - self.dates

        def is_identifier(column: int) -> bool:
            values = (values := self.values(np.array([column]), rows)[0])[np.isfinite(values)]
            is_unique = len(np.unique(values)) >= NEARLY_UNIQUE * len(values)
            return len(values) >= _FEWEST_JUDGED and is_unique and not (values % 1).any()

        if found := list(filter(is_identifier, sorted(judged))):
            shown = listing(list(map(self.source.name_of, found)))
            notice(f"skipped {counted(len(found), 'identifier column')}: {shown}")
        return found


def _coded(column: Any, role: str) -> tuple[Coded, bool]:
    """With whether it holds dates."""
    if is_instance(column, "polars", "Series") and column.dtype.is_temporal():
        column = column.to_numpy() if str(column.dtype) != "Time" else column.to_physical()
    if getattr(getattr(column, "dtype", None), "kind", "") in ("M", "m"):
        is_date = column.dtype.kind == "M"
        with_unit = "datetime64[us]" if is_date else "timedelta64[us]"
        return Coded(_seconds(np.asarray(column, with_unit))), is_date
    try:
        coded = code_vector(column, role)
    except (TypeError, ValueError) as error:
        raise InputError(f"{role} holds neither numbers, text nor dates: {error}") from error
    if coded.classes and (dates := _dates(list(map(str, coded.classes)), role)) is not None:
        seconds = np.append(_seconds(dates), np.nan)
        return Coded(seconds[np.nan_to_num(coded.values, nan=-1).astype(int)]), True
    return coded, False


def _dates(labels: list[str], role: str) -> Array | None:
    if not any(
        all(map(form.fullmatch, labels)) for form in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED)
    ):
        return None
    import pandas as pd

    parts = [(int(m[1]), int(m[3])) for m in map(_YEAR_LAST.fullmatch, labels) if m]
    is_day_first, is_month_first = (any(part[k] > 12 for part in parts) for k in (0, 1))
    if parts and is_day_first == is_month_first:
        raise InputError(
            f"{role} has dates such as {labels[0]!r}, and they don't show whether the day or the "
            "month comes first; write them as 2024-01-31, or exclude the column"
        )
    with suppress(ValueError):  # such as a 13th month, so they are codes after all
        dates = pd.to_datetime(labels, format="mixed", dayfirst=is_day_first, utc=True)
        return np.asarray(dates, "datetime64[us]")
    return None


def _seconds(times: Array) -> Floats:
    return np.where(np.isnat(times), np.nan, times.view(np.int64) / 1e6)
