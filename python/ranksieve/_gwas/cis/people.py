"""The molecular traits' values, and the genotypes of just the people who have them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ranksieve._gwas.models.design import Stratum
from ranksieve._types import Array, Floats, Rows
from ranksieve.data.memory import Covariates
from ranksieve.data.prepare import Prepared
from ranksieve.data.schema import Schema
from ranksieve.data.source import ColumnSource, rows_of, side_by_side
from ranksieve.data.views import ColumnSubset, View

_READ_BYTES = 8 << 20


@dataclass(frozen=True)
class Measured:
    """The traits among the people who are scanned: all, unless most have no trait."""

    #: Those people's rows in the genotypes.
    rows: Rows
    #: A row for each trait, and by trait why some are all missing.
    values: Floats
    reasons: dict[int, str]

    @classmethod
    def of(cls, prepared: Prepared, placed: Collection[str]) -> "Measured":
        """Read the traits. Only those in `placed` have a position."""
        has_any = np.zeros(prepared.source.n_samples, bool)
        known, reasons = {}, {}
        for k, name in enumerate(prepared.traits):
            if name not in placed:
                reasons[k] = "there is no position"
            elif (column := prepared.traits[name]).is_factor or np.isinf(column.values).any():
                reasons[k] = "some values are text or infinite"
            else:
                has_any |= (is_known := ~np.isnan(column.values))
                known[k] = np.packbits(is_known), column.values[is_known]
        are_few = 0 < 2 * has_any.sum() < len(has_any)
        rows = rows_of(has_any if are_few else np.ones(len(has_any), bool))
        values = np.empty((len(prepared.traits), len(rows)))
        for k, row in enumerate(values):
            row[:] = np.nan
            if k in known:
                bits, own = known.pop(k)
                row[np.unpackbits(bits).view(bool)[rows]] = own
        return cls(rows, values, reasons)

    def genotypes(self, source: ColumnSource) -> ColumnSource:
        """Return these people's genotypes."""
        return source if len(self.rows) == source.n_samples else _SomePeople(source, self.rows)

    def stratum(self, whole: Stratum) -> Stratum:
        """Return a stratum of everybody as one of these people."""
        given = whole.covariates
        return replace(
            whole,
            is_eligible=whole.is_eligible[self.rows],
            covariates=given
            and Covariates({k: v.of_rows(self.rows) for k, v in given.columns.items()}),
            is_male=None if whole.is_male is None else whole.is_male[self.rows],
        )

    def for_everybody(self, n_samples: int) -> Floats:
        """Return the values with a column for each row of the genotypes."""
        values = np.full((len(self.values), n_samples), np.nan)
        values[:, self.rows] = self.values
        return values


class _SomePeople(View):
    """Some rows of a source, whose calls stay calls and whose dosages stay dosages."""

    def __init__(self, source: ColumnSource, rows: Rows) -> None:
        super().__init__(source)
        self.rows, self.n_samples = rows, len(rows)
        if source.storage.encoding != "values":
            self.storage = replace(source.storage, bytes_per_value=1, encoding="calls")

    def _sliced_schema(self) -> Schema:
        return self.source.schema.of_rows(self.rows)

    def read(self, span: slice) -> Array:
        some = ColumnSubset(self.source, np.arange(span.start, span.stop))
        values = side_by_side([some.to_numpy(part, self.rows) for part in some.spans(_READ_BYTES)])
        if self.storage.encoding == "calls":
            return np.nan_to_num(values, nan=-1).astype(np.int8)
        return values

    def detached(self, span: slice) -> ColumnSource:
        return _SomePeople(self.source.detached(span), self.rows)
