"""A request to the sieve, checked: its rows, its response and its rules."""

import math
from dataclasses import dataclass

import numpy as np

from ranksieve._checks import InputError, counted
from ranksieve._sieve.bases import N_FITTED, Basis, pooled_levels
from ranksieve._sieve.model import Weighting
from ranksieve._types import Floats, Rows
from ranksieve.data.column import one_hot
from ranksieve.data.covariates import MOST_COLUMNS
from ranksieve.data.prepare import Method, Prepared
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import values_of
from ranksieve.numerics.ranks import normal_scores, places_of

SIEVE = Method("the sieve")
FEWEST_ROWS = 8
_PAIRS_SHARE = 0.3

# A response may have a class for every ten rows, within these bounds.
_ROWS_PER_CLASS = 10
_MOST_CLASSES = 50, 200


@dataclass(frozen=True)
class SieveSettings:
    alpha: float
    control: str
    pairs: bool
    max_features: float

    def log_threshold(self, size: int, count: int, n_candidates: int) -> float:
        """For the `count`-th term of `size` columns."""
        share = _PAIRS_SHARE if size == 2 else 1 - _PAIRS_SHARE * self.pairs
        steps = max(count, 1) if self.control == "fdr" else 1
        return math.log(share * self.alpha) + math.log(steps / max(n_candidates, 1))


@dataclass(frozen=True)
class SieveProblem:
    source: ColumnSource
    rows: Rows
    sample: Weighting
    #: y's normal scores, or an indicator for each class.
    responses: Floats
    classes: list[str]
    #: y itself, scaled, where that is another scale than its normal scores.
    measured: Floats | None
    given: list[Basis]

    @classmethod
    def of(cls, prepared: Prepared) -> "SieveProblem":
        (response,), rows = prepared.responses, prepared.rows
        if len(rows) < FEWEST_ROWS:
            raise InputError(
                f"the sieve needs {FEWEST_ROWS} rows with a value of y and a weight above zero, "
                f"but has {counted(len(rows), 'sample')}"
            )
        levels = np.unique(values := response.values[rows])
        if len(levels) == 1:
            raise InputError(
                f"y is constant: it has one class or value, {response.column.labels(levels)[0]}"
            )
        classes, measured = response.column.labels(levels) if response.nominal else [], None
        if len(classes) > np.clip(len(rows) // _ROWS_PER_CLASS, *_MOST_CLASSES):
            raise InputError(
                f"y has {len(classes):,} classes in {len(rows):,} rows, which is too many; merge "
                "them, or give numbers"
            )
        if len(levels) > 2 and not response.nominal:
            responses = normal_scores(places_of(values))[None]
            measured = (values / 2 - levels[0] / 2) / (levels[-1] / 2 - levels[0] / 2)
        else:
            responses = one_hot(values)[len(levels) == 2 :]
        weights = np.ones(len(rows)) if prepared.weights is None else prepared.weights[rows]
        weights = weights / weights.max()
        sample = Weighting(np.sqrt(weights / weights.mean()), prepared.groups)
        return cls(prepared.source, rows, sample, responses, classes, measured, _given(prepared))

    def basis(self, column: int) -> Basis:
        (values,) = values_of(self.source, np.array([column]), self.rows)
        return Basis.of(values, self.source.type_of(column).is_factor)


def _given(prepared: Prepared) -> list[Basis]:
    """Return the covariates' bases. They are as a selected column's, but no level is pooled."""
    rows, bases = prepared.rows, []
    for column in prepared.covariates.columns.values() if prepared.covariates else ():
        values = column.values[rows]
        levels = pooled_levels(values, MOST_COLUMNS, 1) if column.is_factor else None
        bases.append(Basis(values, levels))
    width = sum(
        min(len(np.unique(b.values)) - 1, N_FITTED + 1) if b.levels is None else b.levels.max()
        for b in bases
    )
    if 2 * width > len(rows):
        raise InputError(f"the covariates take {width:,} columns, too many for {len(rows):,} rows")
    return bases
