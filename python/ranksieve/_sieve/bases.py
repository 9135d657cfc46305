"""A column's basis: smooth functions of its ranks, or the indicators of a factor's levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranksieve._types import Floats, Indices
from ranksieve.numerics.least_squares import whitening
from ranksieve.numerics.ranks import normal_scores, places_of

#: A candidate is tested on the first few, and a selected column is fitted with them all, so that
#: what a test would leave of its effect can't lift its correlates.
N_TESTED, N_FITTED, N_IN_PAIRS = 4, 8, 2
#: Below these counts of rows fewer are tested and fitted, or the model would run out of freedom.
FEW_ROWS, _SOME_ROWS = 100, 300
#: Rarer levels are pooled, as are any past the most.
LEAST_IN_A_LEVEL, MOST_LEVELS = 5, 64
_LARGEST_SQUARE = 6


def rank_functions(u: Floats, z: Floats, count: int) -> Floats:
    """z, min(z^2, 6), cos(3 pi u), cos(4 pi u) and so on."""
    rows, cosine = np.empty((max(count, 2), len(u))), np.cos(np.pi * u)
    before, now = cosine, 2 * cosine * cosine - 1
    rows[0], rows[1] = z, np.minimum(z * z, _LARGEST_SQUARE)
    for k in range(2, count):
        before, now = now, 2 * cosine * now - before
        rows[k] = now
    return rows[:count]


def count_fitted(n_rows: int) -> int:
    """Return how many functions of a selected column's ranks are fitted."""
    return N_IN_PAIRS if n_rows < FEW_ROWS else N_TESTED if n_rows < _SOME_ROWS else N_FITTED


def orthonormal_rows(rows: Floats, scales: Floats | None = None) -> Floats:
    """Gram-Schmidt, without the rows that keep under a billionth of their scale."""
    products = rows @ rows.T
    mix, is_kept = whitening(products, np.diag(products) if scales is None else scales)
    return np.asarray(mix[is_kept] @ rows)


def _standardised(rows: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", rows, rows)
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(orthonormal_rows(centred, squares) * rows.shape[1] ** 0.5)


def pooled_levels(codes: Floats, most: int = MOST_LEVELS, least: int = LEAST_IN_A_LEVEL) -> Indices:
    """Each row's level, numbered from the commonest. Missing is a level."""
    whole = np.nan_to_num(codes, nan=-1).astype(np.int64) + 1
    counts = np.bincount(whole)
    place_of = np.argsort(np.argsort(-counts, kind="stable"))
    n_own = min(max(int(np.sum(counts >= least)), 1), most - 1)
    return np.asarray(np.minimum(place_of, n_own)[whole])


@dataclass(frozen=True, eq=False)
class Basis:
    """Its rows are centred, with variance 1 and no correlation."""

    values: Floats
    #: Of a factor: each row's level, from `pooled_levels`.
    levels: Indices | None = None

    @classmethod
    def of(cls, values: Floats, is_factor: bool) -> "Basis":
        return cls(values, pooled_levels(values) if is_factor else None)

    @cached_property
    def _places(self) -> Indices:
        return places_of(self.values[~np.isnan(self.values)])

    def _functions(self, count: int, with_raw: bool = False) -> Floats:
        """A missing value takes each function's mean, and an indicator."""
        is_known, places = ~np.isnan(self.values), self._places
        if not len(places):
            return np.empty((0, len(is_known)))
        known = rank_functions(places / (2 * len(places)), normal_scores(places), count)
        if with_raw:
            raw = self.values[is_known] / 2 - np.nanmin(self.values) / 2
            known = np.vstack([known, raw / (raw.max() or 1)])
        if is_known.all():
            return _standardised(known)
        rows = np.vstack([np.outer(known.mean(axis=1), ~is_known), ~is_known])
        rows[:-1, is_known] = known
        return _standardised(rows)

    def _indicators(self, most: int | None = None) -> Floats:
        """Return a factor's rows, for its commonest levels. They are too many to keep."""
        assert self.levels is not None
        return _standardised(1.0 * (np.arange(self.levels.max())[:most, None] == self.levels))

    @cached_property
    def _tested_functions(self) -> Floats:
        return self._functions(min(N_TESTED, count_fitted(len(self.values))))

    @property
    def width(self) -> int:
        """At most how many rows are fitted."""
        if self.levels is not None:
            return int(self.levels.max())
        return count_fitted(len(self.values)) + 2

    def tested(self) -> Floats:
        """Return the rows that a candidate is tested on."""
        return self._tested_functions if self.levels is None else self._indicators()

    def fitted(self) -> Floats:
        """Return the rows that a selected column or a covariate is fitted with."""
        if self.levels is not None:
            return self._indicators()
        return self._functions(count_fitted(len(self.values)), with_raw=True)

    def paired(self) -> Floats:
        """Return the first rows, which a pair's products are made of."""
        return self.tested()[:N_IN_PAIRS] if self.levels is None else self._indicators(N_IN_PAIRS)

    def times(self, other: "Basis") -> Floats:
        """Return the products that a pair is tested on and fitted with."""
        return (self.paired()[:, None] * other.paired()).reshape(-1, len(self.values))
