"""What the final model makes of each selected column and pair, as small arrays to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._sieve.bases import N_IN_PAIRS, Basis
from ranksieve._sieve.search import Search, columns_in
from ranksieve._types import Floats, Indices
from ranksieve.data.column import DATES
from ranksieve.plots.shapes import Axis, Shape, Surface

_POINTS, _CELLS, _MOST_LEVELS = 41, 7, 12


@dataclass(frozen=True)
class Shapes:
    search: Search

    def __call__(self) -> tuple[list[Shape], list[Surface]]:
        search, shapes, surfaces = self.search, [], []
        coefficients = search.model.coefficients()
        for column in columns_in(search.found):
            axis, rows = self._axis(column, _POINTS)
            shapes.append(
                Shape(axis, coefficients[column,] @ search.basis(column).fitted()[:, rows])
            )
        for term in (each.term for each in search.found if len(each.term) == 2):
            axes, rows_of = zip(*(self._axis(column, _CELLS) for column in term), strict=True)
            a, b = (
                search.basis(c).tested[:N_IN_PAIRS, r] for c, r in zip(term, rows_of, strict=True)
            )
            effects = np.einsum(
                "ckl,ki,lj->cij", coefficients[term].reshape(-1, len(a), len(b)), a, b
            )
            strongest = int(np.abs(effects).sum(axis=(1, 2)).argmax())
            label = search.problem.classes[strongest] if len(effects) > 1 else ""
            surfaces.append(Surface(axes[0], axes[1], effects[strongest], label))
        return shapes, surfaces

    def _axis(self, column: int, count: int) -> tuple[Axis, Indices]:
        """With a row for each point: at even quantiles, or one of each level. Missing is last."""
        source, basis = self.search.problem.source, self.search.basis(column)
        name, values = source.name_of(column), basis.values
        if (column_type := source.type_of(column)).is_factor:
            return _levels(name, basis, column_type.levels)
        order = np.argsort(values, kind="stable")
        n_known = np.count_nonzero(values == values)
        rows = order[((np.arange(count) + 0.5) * n_known / count).astype(int)]
        distinct, firsts = np.unique(values[order[:n_known]], return_index=True)
        rows = (
            order[firsts]
            if len(distinct) <= count
            else rows[np.unique(values[rows], return_index=True)[1]]
        )
        points: Floats = values[rows := np.r_[rows, order[n_known:][:1]]]
        return Axis(name, points, is_date=column_type == DATES), rows


def _levels(name: str, basis: Basis, classes: Sequence[Any]) -> tuple[Axis, Indices]:
    assert basis.levels is not None
    rows, labels = np.unique(basis.levels, return_index=True)[1][:_MOST_LEVELS], []
    for row in rows:
        codes = np.unique(basis.values[basis.levels == basis.levels[row]])
        is_missing = np.isnan(codes[0])
        labels.append(
            "(others)"
            if len(codes) > 1
            else "missing"
            if is_missing
            else str(classes[int(codes[0])])
        )
    return Axis(name, np.arange(len(rows), dtype=float), labels), rows
