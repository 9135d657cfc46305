"""Columns recoded for a search by distance: as ranks or levels, and with missing values apart."""

import numpy as np

from ranksieve import _core
from ranksieve._types import Array, Floats, Rows
from ranksieve.data.column import Kind
from ranksieve.data.schema import Storage
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import View

#: Levels lie so far apart, as do those of an even indicator under each scaling.
_GAPS = {"scale": 2.0, "rank": 2.0, "bounded": 1.0, None: 1.0}


class Recoded(View):
    """A table whose columns are scaled already, so that the gaps between levels stay."""

    def __init__(
        self, source: ColumnSource, rows: Rows, standardize: str | None, marks_missing: bool
    ) -> None:
        super().__init__(source)
        self.rows, self.standardize, self.marks_missing = rows, standardize, marks_missing
        self.storage = Storage(bytes_per_value=24)

    def read(self, span: slice) -> Array:
        values = self.source.to_numpy(span).T
        rows = slice(None) if len(self.rows) == self.n_samples else self.rows
        for column, own in enumerate(values, span.start):
            own[rows] = self._recoded(own[rows], self.type_of(column).kind == Kind.FACTOR)
        return values.T

    def _recoded(self, values: Floats, is_factor: bool) -> Floats:
        """Recode one column. An infinity stays, for the search to name."""
        is_known, gap = np.isfinite(values), _GAPS[self.standardize]
        if not len(known := values[is_known]):
            return values
        if is_factor:
            _, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
            places_by_frequency = np.argsort(np.argsort(-counts, kind="stable"))
            known = gap * places_by_frequency[codes].astype(float)
        elif self.standardize is not None:
            known = self._scaled(known)
        values[is_known] = known
        if self.marks_missing:
            values[np.isnan(values)] = known.max() + gap
        return values

    def _scaled(self, values: Floats) -> Floats:
        if self.standardize == "rank":
            _core.rank(
                _core.Block(values[:, None].copy()), _core.RankMethod.average, 1, values[None]
            )
        # Halving first keeps the range of any two floats finite.
        scaled: Floats = values / 2 - values.min() / 2
        scaled /= scaled.max() or 1
        scaled /= 1 if self.standardize == "bounded" else scaled.std() or 1
        return scaled
