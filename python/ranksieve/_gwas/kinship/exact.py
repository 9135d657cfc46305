"""The mixed model of a small cohort, by an eigendecomposition of each fold's kinship."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from ranksieve._gwas.kinship.markers import Markers
from ranksieve._gwas.kinship.solver import (
    WORKSPACE,
    Linear,
    MixedFit,
    Precision,
    Solver,
    best_heritability,
)
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._types import Floats, Indices
from ranksieve.data.spool import Spool

MOST_PEOPLE = 3000
_MARKERS_AT_ONCE, _ROWS_AT_ONCE = 512, 128
# Decompositions wait in a temporary file up to this size, and past it are made again.
_MOST_STORED = 4 << 30


class Store:
    """Square matrices, for all the cohorts of a study."""

    def __init__(self) -> None:
        self.spool, self.size = Spool(1), 0
        self.places: dict[object, tuple[int, tuple[int, ...]]] = {}
        self.in_use: tuple[object, Floats] = None, np.empty((0, 0))
        #: Some columns and a decomposition, with the rotated columns and their squares.
        self.rotated: tuple[Floats, ...] | None = None

    def put(self, key: object, matrix: Floats) -> None:
        if key not in self.places and self.size + matrix.nbytes <= _MOST_STORED:
            self.places[key] = self.spool.put(matrix), matrix.shape
            self.size += matrix.nbytes

    def get(self, key: object) -> Floats | None:
        if key not in self.places:
            return None
        start, shape = self.places[key]
        return self.spool.get(start, 0, shape[0] * shape[1], np.dtype(float)).reshape(shape)


@dataclass(frozen=True)
class _Rotated:
    """A model among the eigenvectors, where its covariance is diagonal."""

    eigenvalues: Floats
    covariates: Floats

    def whitened(self, h: float, columns: Floats) -> tuple[Floats, Floats, float]:
        """The columns times a root of P; the diagonal of that root; and REML's determinants."""
        roots = (h * self.eigenvalues + 1 - h) ** -0.5
        covariates, columns = self.covariates * roots, columns * roots
        products = covariates @ covariates.T
        columns -= np.linalg.solve(products, covariates @ columns.T).T @ covariates
        return columns, roots, np.linalg.slogdet(products)[1] - 2 * np.log(roots).sum()

    def deviance(self, response: Floats, h: float) -> float:
        (left,), _, determinants = self.whitened(h, response[None])
        return float(determinants + (len(left) - len(self.covariates)) * np.log(left @ left))


class ExactSolver(Solver):
    is_exact = True

    def __init__(
        self, markers: Markers, places: Indices, store: Store, spare: float, n_threads: int
    ) -> None:
        self.markers, self.places, self.store = markers, places, store
        # Each thread takes six square matrices: LAPACK's copy, its work, and the result.
        matrix = 8 * len(places) ** 2
        self.n_threads = int(min(max((spare - WORKSPACE) / matrix - 2, 0) // 6 or 1, n_threads))
        self.n_bytes = (2 + 6 * self.n_threads) * matrix + WORKSPACE

    def _products(self, columns: Indices) -> Floats:
        total = np.zeros((len(self.places), len(self.places)))
        for first in range(0, len(columns), _MARKERS_AT_ONCE):
            values = self.markers.standardised(
                columns[first : first + _MARKERS_AT_ONCE], self.places
            )
            total += values.T @ values
        return total

    def _all_products(self) -> Floats:
        if (total := self.store.get((self, "products"))) is None:
            halves = np.array_split(np.arange(len(self.markers.folds)), 2)
            with ThreadPoolExecutor(self.n_threads) as pool:
                total = np.add(*pool.map(self._products, halves))
            self.store.put((self, "products"), total)
        return total

    def _decomposed(self, fold: int, total: Floats | None = None) -> Floats:
        """The eigenvalues, and then an eigenvector to a column."""
        if (stored := self.store.get((self, fold))) is not None:
            return stored
        kinship = self._products(np.flatnonzero((self.markers.folds == fold) & (fold != WHOLE)))
        np.subtract(self._all_products() if total is None else total, kinship, out=kinship)
        eigenvalues, vectors = np.linalg.eigh(kinship)
        return np.vstack([np.maximum(eigenvalues, 0) / self.markers.count_without(fold), vectors])

    def _rotated(self, linear: Linear, decomposed: Floats) -> _Rotated:
        return _Rotated(decomposed[0], np.vstack([linear.roots, linear.basis]) @ decomposed[1:])

    def fit(
        self, linears: Sequence[Linear], folds: Sequence[int]
    ) -> Iterator[tuple[int, int, MixedFit]]:
        total = self._all_products()

        def fit_fold(fold: int) -> tuple[Floats, list[MixedFit]]:
            decomposed, fits = self._decomposed(fold, total), []
            for linear in linears:
                rotated, responses = (
                    self._rotated(linear, decomposed),
                    linear.responses @ decomposed[1:],
                )
                h = best_heritability(partial(rotated.deviance, responses[0]))
                left, roots, _ = rotated.whitened(h, responses)
                # Only a first guess: a variant is as the markers are, on average.
                ratio = (roots**2 @ decomposed[0]) / decomposed[0].sum()
                fits.append(MixedFit(h, float(ratio), np.inf, (left * roots) @ decomposed[1:].T))
            return decomposed, fits

        with ThreadPoolExecutor(self.n_threads) as pool:
            for first in range(0, len(folds), self.n_threads):
                some = folds[first : first + self.n_threads]
                for fold, (decomposed, fits) in zip(some, pool.map(fit_fold, some), strict=True):
                    self.store.put((self, fold), decomposed)
                    yield from ((k, fold, fit) for k, fit in enumerate(fits))

    def _in_use(self, fold: int) -> Floats:
        if self.store.in_use[0] != (self, fold):
            self.store.in_use = (self, fold), self._decomposed(fold)
            self.store.put(*self.store.in_use)
        return self.store.in_use[1]

    def solve(self, precision: Precision, columns: Floats, roughly: bool = False) -> Floats:
        decomposed = self._in_use(precision.fold)
        rotated = self._rotated(precision.linear, decomposed)
        left, roots, _ = rotated.whitened(precision.heritability, columns @ decomposed[1:])
        return np.asarray((left * roots) @ decomposed[1:].T)

    def squares(self, precision: Precision, columns: Floats) -> Floats:
        decomposed = self._in_use(precision.fold)
        last = self.store.rotated
        # The quantitative traits of a cohort ask for the same columns in turn.
        if last is None or last[0] is not columns or last[1] is not decomposed:
            parts = np.array_split(columns, -(-len(columns) // _ROWS_AT_ONCE))
            with ThreadPoolExecutor(self.n_threads) as pool:
                rows = np.concatenate(list(pool.map(lambda part: part @ decomposed[1:], parts)))
            last = self.store.rotated = columns, decomposed, rows, rows**2
        covariates, h = (
            self._rotated(precision.linear, decomposed).covariates,
            precision.heritability,
        )
        weights = 1 / (h * decomposed[0] + 1 - h)
        overlaps = last[2] @ (covariates * weights).T
        explained = np.linalg.solve((covariates * weights) @ covariates.T, overlaps.T).T * overlaps
        return np.asarray(last[3] @ weights - explained.sum(axis=1))
