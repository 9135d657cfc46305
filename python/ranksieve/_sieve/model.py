"""The sieve's regression, which grows a term at a time, and the test of a term against it."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranksieve._sieve.bases import orthonormal_rows
from ranksieve._types import Floats, Indices
from ranksieve.numerics.least_squares import whitening
from ranksieve.numerics.tails import log_chi_square_tail

# A column is redundant if the model leaves under this many billionths of it.
_REDUNDANT = 100
_ROWS_PER_CHUNK, _WELL_CONDITIONED = 96, 1e6
# Of a term's columns times the classes, so many are tested.
_MOST_TESTED = 256


@dataclass(frozen=True)
class Weighting:
    """How the rows count."""

    #: The roots of their weights, whose mean is 1.
    roots: Floats
    #: Where rows are not independent: each one's group, numbered from 0.
    groups: Indices | None = None

    @cached_property
    def _by_group(self) -> tuple[Indices, Indices, Indices]:
        assert self.groups is not None
        sizes = np.bincount(self.groups)
        return np.argsort(self.groups, kind="stable"), np.cumsum(sizes) - sizes, sizes

    def totals(self, rows: Floats) -> Floats:
        """Of each independent unit."""
        if self.groups is None:
            return rows
        order, starts, _ = self._by_group
        return np.add.reduceat(rows[:, order], starts, axis=1)

    def share_taken(self, orthonormal: Floats) -> float:
        """Of the independent units' degrees of freedom: without groups, columns over rows."""
        if self.groups is None:
            return len(orthonormal) / len(self.roots)
        return float(np.mean((self.totals(orthonormal) ** 2).sum(axis=0) / self._by_group[2]))


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Orthonormal columns, less a part of their span, and what they leave of the responses."""

    sample: Weighting
    chunks: Sequence[Floats]
    without: Floats
    residuals: Floats
    share_taken: float

    def left_of(self, columns: Floats) -> Floats:
        """They are already weighted."""
        left = columns.copy()
        for chunk in self.chunks:
            left -= columns @ chunk.T @ chunk
        return left + columns @ self.without.T @ self.without if len(self.without) else left

    def plus(self, columns: Floats) -> "LeastSquares":
        weighted = columns * self.sample.roots
        products = (left := self.left_of(weighted)) @ left.T
        mix, is_kept = whitening(products, _REDUNDANT * (squares := _squares(weighted)))
        added = mix[is_kept] @ left
        if (mix**2 @ squares).sum() > _WELL_CONDITIONED:  # once leaves errors of that size
            added = orthonormal_rows(self.left_of(added))
        residuals = self.residuals - self.residuals @ added.T @ added
        share = self.share_taken + self.sample.share_taken(added)
        return LeastSquares(self.sample, [*self.chunks, added], self.without, residuals, share)

    @cached_property
    def whitened(self) -> Floats:
        """The residuals, with a mean square of 1. Classes lose one, and are made uncorrelated."""
        squares, directions = np.linalg.eigh(self.residuals @ self.residuals.T)
        is_kept = squares > max(1e-10 * squares[-1], 1e-18 * len(self.sample.roots))
        mix = directions[:, is_kept] * np.sqrt(len(self.sample.roots) / squares[is_kept])
        return np.asarray(mix.T @ self.residuals)

    def tests(self, terms: Sequence[Floats], have_a_first: Sequence[bool]) -> list[float]:
        """Each term's log p. Half the level goes to its first column, if that one is special."""
        weighted = np.vstack(terms) * self.sample.roots
        cuts = np.cumsum([len(term) for term in terms])[:-1]
        parts = zip(np.split(self.left_of(weighted), cuts), np.split(weighted, cuts), strict=True)
        return [
            self.test(_added(*part), first) for part, first in zip(parts, have_a_first, strict=True)
        ]

    def test(self, added: Floats, has_a_first: bool) -> float:
        residuals = self.whitened
        added = added[: max(_MOST_TESTED // max(len(residuals), 1), 4)]
        shares = self.sample.totals((added[:, None] * residuals).reshape(-1, added.shape[1]))
        scores, products = shares.sum(axis=1), shares @ shares.T

        def log_p(df: int) -> float:
            """The model's variance fails on uneven noise, and the sandwich on rare values."""
            own = scores[:df]
            chi_square = own @ np.linalg.solve(products[:df, :df] + 1e-10 * np.eye(df), own)
            if self.sample.groups is None:
                chi_square = min(chi_square, own @ own)
            return log_chi_square_tail(float(chi_square), df) * max(1 - self.share_taken, 0)

        if not has_a_first or len(added) < 2:
            return log_p(len(scores))
        return min(min(log_p(len(residuals)), log_p(len(scores))) + math.log(2), 0)


def _added(left: Floats, columns: Floats) -> Floats:
    return orthonormal_rows(left, _REDUNDANT * _squares(columns))


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


class Model:
    """Each part is some columns under a key. A constant comes first."""

    def __init__(self, sample: Weighting, responses: Floats) -> None:
        self.sample, self.responses = sample, responses * sample.roots
        self.fit = LeastSquares(sample, [], responses[:0], self.responses, 0)
        #: By part: its columns' products with the orthonormal ones, up to its own.
        self.parts: dict[Hashable, Floats] = {}
        self.add("constant", np.ones((1, responses.shape[1])))

    @property
    def n_columns(self) -> int:
        return sum(map(len, self.fit.chunks))

    @property
    def left(self) -> float:
        """The residuals' sum of squares."""
        return float(np.vdot(self.fit.residuals, self.fit.residuals))

    def add(self, key: Hashable, columns: Floats) -> Floats:
        """Return the orthonormal columns that they add."""
        grown = self.fit.plus(columns)
        *chunks, added = grown.chunks
        joins = bool(chunks) and len(chunks[-1]) < _ROWS_PER_CHUNK
        chunks = [*chunks[:-1], np.vstack([chunks[-1], added])] if joins else [*chunks, added]
        self.fit = LeastSquares(
            self.sample, chunks, grown.without, grown.residuals, grown.share_taken
        )
        self.parts[key] = self._coordinates(columns * self.sample.roots)
        return added

    def _coordinates(self, weighted: Floats) -> Floats:
        return np.hstack([weighted @ chunk.T for chunk in self.fit.chunks])

    def _stacked(self, keys: Collection[Hashable]) -> Floats:
        width = self.n_columns
        return np.vstack(
            [np.pad(self.parts[k], [(0, 0), (0, width - self.parts[k].shape[1])]) for k in keys]
        )

    def without(self, keys: Collection[Hashable]) -> LeastSquares:
        """The fit of the other parts. The work is on coordinates, and not on the rows."""
        others, own = (
            self._stacked([k for k in self.parts if k not in keys]),
            self._stacked([k for k in self.parts if k in keys]),
        )
        size = len(self.sample.roots)
        # A slight ridge stands in for dropping the redundant, and refining takes its bias out.
        products, left = others.T @ others + 1e-9 * size * np.eye(others.shape[1]), own
        for _ in range(2):
            left = 1e-9 * size * np.linalg.solve(products, left.T).T
        mix, ends = _added(left, own), np.cumsum([len(chunk) for chunk in self.fit.chunks])[:-1]
        pieces = zip(np.split(mix, ends, axis=1), self.fit.chunks, strict=True)
        freed = np.sum([part @ chunk for part, chunk in pieces], axis=0)
        residuals = self.fit.residuals + self.responses @ freed.T @ freed
        share = self.fit.share_taken - self.sample.share_taken(freed)
        return LeastSquares(self.sample, self.fit.chunks, freed, residuals, share)

    def coefficients(self) -> dict[Hashable, Floats]:
        """By part: a row for each response, and a column for each of its own."""
        stacked, size = self._stacked(self.parts), len(self.sample.roots)
        products = stacked @ stacked.T + 1e-6 * size * np.eye(len(stacked))
        found = np.linalg.solve(products, stacked @ self._coordinates(self.responses).T).T
        ends = np.cumsum([len(part) for part in self.parts.values()])[:-1]
        return dict(zip(self.parts, np.split(found, ends, axis=1), strict=True))
