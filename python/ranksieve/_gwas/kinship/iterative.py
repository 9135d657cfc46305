"""The mixed model of a large cohort, from products with the kinship alone.

Each computation is a generator that yields a vector and is sent the kinship times it, so that many
of them share each pass over the genotypes.

Cholesky factors take over where conjugate gradients are slow: at a high heritability with about as
many markers as people. The choice rests on those numbers alone, so it is the same under any budget.
"""

import itertools
import math
import tempfile
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve._gwas.kinship.markers import Markers, Products, Room
from ranksieve._gwas.kinship.solver import (
    EVEN,
    Linear,
    MixedFit,
    Precision,
    Solver,
    best_heritability,
)
from ranksieve._gwas.models.protocol import WHOLE
from ranksieve._types import Array, Floats
from ranksieve.data.spool import writing_temporarily
from ranksieve.execution.blocks import Executor

_MOST_PEOPLE, _HIGH_CONDITION, _MARKERS_AT_ONCE = 8192, 15, 128
#: In bytes. The factors are mapped from temporary files.
_MOST_KEPT = 2 << 30


@cache
def _controller() -> Any:
    """SciPy's own BLAS is loaded after the study has set NumPy's to one thread."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class Factors:
    def __init__(self, markers: Markers) -> None:
        self.markers, self._kept = markers, dict[tuple[bytes, int, float], Array]()

    def repay(self, precision: Precision) -> bool:
        n, h = len(precision.linear.places), precision.heritability
        root = math.sqrt(n / self.markers.count_without(precision.fold))
        if precision.fold == WHOLE or n > _MOST_PEOPLE or root > 2:
            return False
        # Marchenko and Pastur's bounds on the GRM's eigenvalues.
        low, high = (h * max(1 + side * root, 0) ** 2 + 1 - h for side in (-1, 1))
        return high > _HIGH_CONDITION * low

    def solve(self, precision: Precision, columns: Floats) -> Floats:
        from scipy.linalg import lapack

        fixed = np.vstack([precision.linear.roots, precision.linear.basis])
        sides = np.vstack([fixed, columns]).astype(np.float32)
        with _controller().limit(limits=1, user_api="blas"):
            solved = lapack.spotrs(self._factor(precision), sides.T)[0].T.astype(float)
        of_fixed, solved = solved[: len(fixed)], solved[len(fixed) :]
        return np.asarray(
            solved - np.linalg.solve(fixed @ of_fixed.T, fixed @ solved.T).T @ of_fixed
        )

    def _factor(self, precision: Precision) -> Array:
        from scipy.linalg import blas, lapack

        places, fold, h = precision.linear.places, precision.fold, precision.heritability
        if (key := (places.tobytes(), fold, h)) not in self._kept:
            n, used = len(places), np.flatnonzero(self.markers.folds != fold)
            while sum(each.nbytes for each in self._kept.values()) + 4 * n * n > _MOST_KEPT:
                self._kept.popitem()
            with writing_temporarily(), tempfile.TemporaryFile() as file:
                file.writelines(bytes(4 * n) for _ in range(n))  # a full disk must fail here
                file.flush()
                matrix = np.memmap(file, np.float32, "r+", shape=(n, n), order="F")
            np.fill_diagonal(matrix, 1 - h)
            for first in range(0, len(used), _MARKERS_AT_ONCE):
                values = self.markers.standardised(used[first : first + _MARKERS_AT_ONCE], places)
                blas.ssyrk(h / len(used), values.T.astype(np.float32), 1, matrix, overwrite_c=True)
            self._kept[key] = lapack.spotrf(matrix, clean=False, overwrite_a=True)[0]
        return self._kept[key]


MOST_STEPS = 500
# Of a residual, as a share of the right side. A quadratic form's error is the square of that.
_TOLERANCE, _ROUGH_TOLERANCE = 5e-4, 1e-2
_PROBES, _CALIBRATED, _CALIBRATED_IF_UNEVEN = 15, 20, 80


@dataclass(frozen=True, eq=False)
class _Task:
    key: Hashable
    linear: Linear
    fold: int
    steps: Generator[Floats, Floats, Any]


def _not_converged() -> InputError:
    return InputError(
        f"the mixed model's solver doesn't converge in {MOST_STEPS} steps; remove duplicated "
        "samples, add principal components, or prune the kinship's variants for linkage"
    )


def _conjugate_gradients(
    linear: Linear, h: float, right: Floats, tolerance: float
) -> Generator[Floats, Floats, Floats]:
    direction = residual = linear.projected(right)
    solution, first = np.zeros_like(residual), residual @ residual
    left = first
    for _ in range(MOST_STEPS):
        product = h * linear.projected((yield direction)) + (1 - h) * direction
        step = left / (direction @ product or 1)
        solution += step * direction
        residual, before = residual - step * product, left
        if (left := residual @ residual) <= tolerance**2 * first:
            return solution
        direction = residual + left / before * direction
    raise _not_converged()


def _spectrum(linear: Linear, start: Floats) -> Generator[Floats, Floats, Floats]:
    """Lanczos' nodes and weights, which give v'f(K)v / v'v for any smooth f (Gauss quadrature)."""
    vector = linear.projected(start)
    vector, previous, last = vector / np.sqrt(vector @ vector), np.zeros_like(vector), np.inf
    diagonal, beside = list[float](), [0.0]
    for _ in range(MOST_STEPS):
        product = linear.projected((yield vector)) - beside[-1] * previous
        diagonal.append(float(product @ vector))
        product -= diagonal[-1] * vector
        nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:], -1))
        nodes, weights = np.maximum(nodes, 0), vectors[0] ** 2
        beside.append(float(np.linalg.norm(product)))
        # Judged at a high heritability, where it is slowest to settle.
        if (
            abs((value := weights @ (1 / (0.8 * nodes + 0.2))) - last) < 2e-4 * value
            or beside[-1] < 1e-9
        ):
            return np.array([nodes, weights])
        vector, previous, last = product / beside[-1], vector, value
    raise _not_converged()


def _deviance(response: Floats, probes: Floats, h: float) -> float:
    """REML's, per degree of freedom, with the determinant estimated from random probes."""
    determinant = probes[1] @ np.log(h * probes[0] + 1 - h) / probes[1].sum()
    return float(determinant + np.log(response[1] @ (1 / (h * response[0] + 1 - h))))


class IterativeSolver(Solver):
    is_exact = False

    def __init__(self, markers: Markers, spare: float, executor: Executor) -> None:
        self.markers, self.room = markers, Room(markers, spare, executor)
        self.n_bytes, self.factors = self.room.n_bytes, Factors(markers)

    def _run(
        self, tasks: Iterable[_Task], products: Products | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """Each task's key and result. A new one starts as soon as a lane is free."""
        products, waiting = products or Products(self.markers, self.room), iter(tasks)
        active: dict[_Task, Floats] = {}
        while True:
            for task in itertools.islice(waiting, self.room.n_lanes - len(active)):
                active[task] = next(task.steps)
            if not (running := list(active)):
                return
            places, folds = [t.linear.places for t in running], [t.fold for t in running]
            for task, product in zip(
                running, products.times(list(active.values()), places, folds), strict=True
            ):
                try:
                    active[task] = task.steps.send(product)
                except StopIteration as stop:
                    del active[task]
                    yield task.key, stop.value

    def _solving(
        self, key: Hashable, precision: Precision, right: Floats, tolerance: float = _TOLERANCE
    ) -> _Task:
        steps = _conjugate_gradients(precision.linear, precision.heritability, right, tolerance)
        return _Task(key, precision.linear, precision.fold, steps)

    def _heritabilities(self, linears: Sequence[Linear], products: Products) -> list[float]:
        # Traits with the same people and covariates share their probes.
        owners = {id(linear.basis): linear for linear in linears}

        def tasks() -> Iterator[_Task]:
            for k, linear in enumerate(linears):
                yield _Task(k, linear, WHOLE, _spectrum(linear, linear.responses[0]))
            for (owner, linear), seed in itertools.product(owners.items(), range(_PROBES)):
                signs = np.random.default_rng(seed).choice([-1.0, 1.0], len(linear.places))
                yield _Task((owner, seed), linear, WHOLE, _spectrum(linear, signs))

        spectra = dict(self._run(tasks(), products))
        probes = {
            owner: np.hstack([spectra[owner, seed] for seed in range(_PROBES)]) for owner in owners
        }
        return [
            best_heritability(partial(_deviance, spectra[k], probes[id(linear.basis)]))
            for k, linear in enumerate(linears)
        ]

    def _ratios(
        self, precisions: dict[int, Precision], count: int, products: Products
    ) -> dict[int, Floats]:
        """g'Pg / g'g for evenly spaced markers, each with its own fold left out."""
        markers = self.markers
        columns = ((np.arange(count) + 0.5) * len(markers.folds) / count).astype(int)

        def ratio(precision: Precision, column: int) -> Generator[Floats, Floats, float]:
            linear = precision.linear
            g = linear.projected(
                linear.roots * markers.standardised(np.array([column]), linear.places)[0]
            )
            solved = yield from _conjugate_gradients(
                linear, precision.heritability, g, _ROUGH_TOLERANCE
            )
            # A marker that is among the covariates has nothing left.
            return (
                float(g @ solved / (g @ g))
                if g @ g > 1e-6 * (linear.roots @ linear.roots)
                else np.nan
            )

        pairs = itertools.product(precisions.items(), enumerate(columns.tolist()))
        tasks = (
            _Task((k, j), p.linear, int(markers.folds[c]), ratio(p, c)) for (k, p), (j, c) in pairs
        )
        found = dict(self._run(tasks, products))
        return {k: np.array([found[k, j] for j in range(count)]) for k in precisions}

    def fit(
        self, linears: Sequence[Linear], folds: Sequence[int]
    ) -> Iterator[tuple[int, int, MixedFit]]:
        products = Products(self.markers, self.room)
        shares = self._heritabilities(linears, products)
        whole = {k: Precision(linear, WHOLE, shares[k]) for k, linear in enumerate(linears)}
        ratios = self._ratios(whole, _CALIBRATED, products)
        uneven = {
            k: whole[k] for k, each in ratios.items() if np.nanstd(each) > EVEN * np.nanmean(each)
        }
        ratios |= self._ratios(uneven, _CALIBRATED_IF_UNEVEN, products)

        tasks = (
            self._solving((k, fold, j), Precision(linear, fold, shares[k]), response)
            for k, linear in enumerate(linears)
            for fold in folds
            for j, response in enumerate(linear.responses)
        )
        solved: dict[tuple[int, int], dict[int, Floats]] = {}
        for (k, fold, j), solution in self._run(tasks, products):
            solved.setdefault((k, fold), {})[j] = solution
            if len(solved[k, fold]) == len(linears[k].responses):
                rows = np.array([row for _, row in sorted(solved.pop((k, fold)).items())])
                mean, deviation = float(np.nanmean(ratios[k])), float(np.nanstd(ratios[k]))
                yield k, fold, MixedFit(shares[k], mean, deviation / mean, rows)

    def solve(self, precision: Precision, columns: Floats, roughly: bool = False) -> Floats:
        if self.factors.repay(precision):
            return self.factors.solve(precision, columns)
        out, tolerance = np.empty_like(columns), _ROUGH_TOLERANCE if roughly else _TOLERANCE
        tasks = (self._solving(k, precision, row, tolerance) for k, row in enumerate(columns))
        for k, solution in self._run(tasks):
            out[k] = solution
        return out

    def squares(self, precision: Precision, columns: Floats) -> Floats:
        solved = self.solve(precision, columns, roughly=True)
        return np.asarray(np.einsum("ij,ij->i", columns, solved))
